#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/warning.h"
#include "diagnosis/latency/analysis.h"
#include "diagnosis/requests/pacing.h"
#include "diagnosis/vitals/vitals.h"
#include "knowledge/engines/engine.h"
#include "serving/bench/options.h"
#include "serving/workload/dataset.h"

namespace stepscope::bench {

using requests::Milliseconds, requests::Record, requests::Seconds;

// What the server's own metrics say about a run. They include the requests of other clients.
struct ServerStatistics {
  std::optional<double> queue_ms, prefill_ms;  // The means per request.
  std::optional<double> cached_share;          // A share of the input tokens.
  std::optional<double> preemptions, evicted_tokens;
  std::optional<double> served;  // The number of requests that got a first token.
  // The mean time to the first token that was spent neither in the queue nor in the request's own prefill. Most of it
  // is the wait for the step in progress, usually another prefill, before the scheduler admits the request.
  std::optional<double> behind_prefill_ms;
};

// `vitals` must cover the interval of the run.
ServerStatistics StatisticsOf(const vitals::Vitals& vitals);

// The settings and the results of one run at one load. It holds no API key.
struct BenchRun {
  std::string tag;
  std::string invocation;  // An id that all runs of one command share.
  std::string backend;
  const engines::Engine* engine = &engines::UnknownEngine();
  std::string model;
  workload::DatasetOptions dataset;
  std::optional<double> request_rate;  // This and `max_concurrency` are empty if there is no limit.
  std::optional<int> max_concurrency;
  std::optional<int> beam_width;
  double burstiness = 1;
  std::optional<load::Ramp> ramp;
  bool timed = false;  // Requests were sent at the times in the workload's file.
  int repeat = 0;
  requests::SummaryOptions summary_options;
  bool profiled = false;
  bool interrupted = false;  // The figures cover only the requests that had ended by then.

  requests::Summary summary;
  std::optional<requests::Pacing> pacing;
  workload::CacheRange expected_cache;
  ServerStatistics server;
  double client_cpu_share = 0;  // A share of one core.
  Nanos client_pause = 0;       // The longest time in which the client did not run.
  std::optional<double> accept_length;
  Json server_info;              // What the server reported about itself after the run.
  std::vector<Record> requests;  // Empty without --output-details.
  deployment::Server described;  // The server's settings and limits.
  requests::Table table;
  latency::Analysis analysis;
  Warnings warnings;  // Those about this run, and those about the flags, the workload and the warm-up.

  Point point() const { return {max_concurrency.value_or(0), request_rate.value_or(0)}; }
  Nanos lateness() const { return std::max(client_pause, pacing ? pacing->longest_lateness : 0); }
  // Returns the share of input tokens that were cached, according to the replies or else the server's metrics.
  std::optional<double> cached_share() const {
    return summary.cached_tokens && summary.input_tokens > 0 ? Share(*summary.cached_tokens, *summary.input_tokens)
                                                             : server.cached_share;
  }
};

struct BenchResult {
  std::vector<BenchRun> runs;
  Warnings warnings;
  std::vector<std::filesystem::path> files;  // The JSONL file, then any CSV file, then any files of --save-result.
  std::optional<double> min_attainment;      // The value of --min-attainment.
};

// Options use 0 for "not set", while results leave such a value empty.
template <typename T>
std::optional<T> IfPositive(T value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

// Returns a text such as "concurrency 8, rate 2.5", which is empty if there is no limit.
std::string Describe(Point point);
// The same, but "no limit" instead of an empty text.
std::string NameOf(Point point);

}  // namespace stepscope::bench
