#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/warning.h"
#include "knowledge/engines/engine.h"
#include "serving/bench/options.h"
#include "serving/bench/pacing.h"
#include "serving/bench/server_counters.h"
#include "serving/workload/dataset.h"

namespace stepscope::bench {

// One load: what was asked for, and what came of it. It holds no key.
struct BenchRun {
  std::string tag;
  std::string invocation;  // Tells the runs of one command from those of others.
  std::string backend;
  const engines::Engine* engine = &engines::UnknownEngine();
  std::string model;
  workload::DatasetOptions dataset;
  std::optional<double> request_rate;  // For these two, nothing is no limit.
  std::optional<int> max_concurrency;
  std::optional<int> beam_width;
  double burstiness = 1;
  std::optional<load::Ramp> ramp;
  bool timed = false;  // By a file's own times.
  int repeat = 0;
  Measures measures;
  bool profiled = false;
  bool interrupted = false;  // The figures are of the requests that had ended by then.

  Summary summary;
  std::optional<Pacing> pacing;
  workload::CacheRange expected_cache;
  ServerView server;
  double client_cpu_share = 0;  // Of one core.
  Nanos client_pause = 0;       // The longest time in which the client did not run.
  std::optional<double> accept_length;
  Json server_info;              // As the server gave it after the run.
  std::vector<Record> requests;  // Only where details were asked for.

  Nanos lateness() const { return std::max(client_pause, pacing ? pacing->longest_lateness : 0); }
  // Of the input tokens: by the replies, else by the server's metrics.
  std::optional<double> cached_share() const {
    return summary.cached_tokens && summary.input_tokens > 0 ? Share(*summary.cached_tokens, *summary.input_tokens)
                                                             : server.cached_share;
  }
};

struct BenchResult {
  std::vector<BenchRun> runs;
  Warnings warnings;
  std::vector<std::filesystem::path> files;  // The JSONL file, then any CSV file, then any that are saved as vLLM's.
};

// "concurrency 8, rate 2.5"; empty where it has no limit.
std::string Describe(Point point);

}  // namespace stepscope::bench
