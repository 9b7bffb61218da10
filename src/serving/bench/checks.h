#pragma once

#include <string>
#include <vector>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

struct CacheFacts {
  bool may_hold_prompts =
      false;           // An earlier run may have sent the same tokens, and nothing keeps them out of the cache.
  std::string remedy;  // How to get a cold cache on this server.
};

// What keeps a run's figures from meaning what they seem to.
Warnings CheckRun(const BenchRun& run, const std::vector<Record>& records, const CacheFacts& cache = {});

// Whether the server did less work than it was asked for. Replies may end early unless `ignores_eos`.
Warnings CheckLengths(const workload::ServedLengths& lengths, bool ignores_eos);

// Throws EnvironmentError where most requests of a run failed, since its figures then describe another load.
void RequireMostRequests(const BenchResult& result);

}  // namespace stepscope::bench
