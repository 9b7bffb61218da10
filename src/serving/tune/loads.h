// The loads that a launch is measured at.
#pragma once

#include <functional>

#include "serving/bench/options.h"

namespace stepscope::tune {

inline constexpr int kFirstConcurrency = 4;

// Looks for the concurrency up to `most` with the highest merit, from `start`: by doubling or halving, and then by half
// steps. It measures none twice.
void ClimbConcurrency(int start, int most, const std::function<double(int concurrency)>& merit);

// Enough for a steady figure at that load.
int PromptsFor(bench::Point point);

}  // namespace stepscope::tune
