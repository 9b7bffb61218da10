#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "serving/bench/summary.h"
#include "serving/load/arrivals.h"
#include "serving/load/client.h"
#include "serving/workload/options.h"

namespace stepscope::bench {

// One load of a sweep. 0 is no limit.
struct Point {
  int concurrency = 0;
  double rate = 0;

  auto operator<=>(const Point&) const = default;
};

// The file of vLLM's client, for the scripts that read it.
struct SavedResult {
  bool wanted = false, append = false;
  std::string folder, name;
  std::map<std::string, std::string> metadata;
};

struct BenchOptions {
  load::ClientOptions client;
  workload::DatasetOptions dataset;
  // Each pair of these is a run. None is no limit.
  std::vector<int> concurrencies;
  std::vector<double> rates;
  double burstiness = 1;
  std::optional<load::Ramp> ramp;
  bool exact_rate = false;
  int repeats = 1;
  int warmup_requests = 1;
  bool flush_cache = false;
  double flush_timeout_s = 60;
  Measures measures;
  bool details = false;
  std::string tag;
  std::string output_file;  // Empty: SGLang's name for it, in the folder given to Start().
  SavedResult saved;
  Warnings warnings;  // About the flags, to be told with the run's own.
};

}  // namespace stepscope::bench
