#pragma once

#include <vector>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// What keeps a run's figures from meaning what they seem to.
Warnings CheckRun(const BenchRun& run, const std::vector<Record>& records);

}  // namespace stepscope::bench
