// Chooses the loads at which a launch is measured.
#pragma once

#include <functional>

#include "serving/bench/options.h"

namespace stepscope::tune {

inline constexpr int kFirstConcurrency = 4;

// Looks for the concurrency, up to `limit`, at which `score` is highest. It starts at `start`, doubles or halves while
// the score improves, and then tries the steps in between. It assumes that the score has a single peak, and it measures
// no concurrency twice.
void SearchConcurrency(int start, int limit, const std::function<double(int concurrency)>& score);

// Returns enough prompts for a stable measurement at this load.
int PromptsFor(bench::Point point);

}  // namespace stepscope::tune
