#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/requests/summary.h"
#include "serving/load/arrivals.h"
#include "serving/load/client.h"
#include "serving/workload/options.h"

namespace stepscope::bench {

// One load of a sweep. A value of 0 means no limit.
struct Point {
  int concurrency = 0;
  double rate = 0;

  auto operator<=>(const Point&) const = default;
};

// How --save-result writes a file in the format of vLLM's client.
struct SavedResult {
  bool wanted = false, append = false;
  std::string folder, name;
  std::map<std::string, std::string> metadata;
};

struct BenchOptions {
  load::ClientOptions client;
  workload::DatasetOptions dataset;
  // Each pair of a concurrency and a rate is one run. An empty list means no limit.
  std::vector<int> concurrencies;
  std::vector<double> rates;
  double burstiness = 1;
  std::optional<load::Ramp> ramp;
  bool exact_rate = false;
  int repeats = 1;
  int warmup_requests = 1;
  bool flush_cache = false;
  double flush_timeout_s = 60;
  requests::SummaryOptions summary_options;
  std::optional<double> min_attainment;  // The share of each load's requests that must meet the SLOs.
  bool details = false;
  std::string tag;
  std::string output_file;  // If empty, the file has the name that SGLang's client would give it.
  SavedResult saved;
  Warnings warnings;  // Warnings about the flags, which are reported with those of the run.
};

}  // namespace stepscope::bench
