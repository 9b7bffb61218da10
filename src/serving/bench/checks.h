#pragma once

#include <string>
#include <vector>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

struct CacheState {
  bool may_hold_prompts = false;  // The prefix cache may still hold these prompts from an earlier run.
  std::string remedy;             // How to get a cold cache on this server.
};

// Returns a warning for each thing that makes the run's figures misleading.
Warnings CheckRun(const BenchRun& run, const std::vector<Record>& records, const CacheState& cache = {});

// Warns if the server did less work than it was asked for. Short replies are expected unless `ignores_eos` is set.
Warnings CheckLengths(const workload::ServedLengths& lengths, bool ignores_eos);

}  // namespace stepscope::bench
