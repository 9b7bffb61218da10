#pragma once

#include <optional>

#include "base/metrics/store.h"
#include "knowledge/engines/engine.h"

namespace stepscope::vitals {

// The latencies that one histogram counted during an interval, in seconds.
struct Latencies {
  double count = 0;
  // A percentile is the upper bound of its bucket. Above the last bound, it is the minimum that the sum allows.
  std::optional<double> mean, p50, p99;
  // The latencies that are known to be above one second, and the least that they can add up to.
  double slow_count = 0, slow_seconds = 0;
};

// A server's main figures during one interval, over all of its ranks. They have the same names for every engine. A
// figure that the engine does not report is empty.
struct Vitals {
  const engines::Engine* engine = nullptr;  // Null if the metrics belong to no known engine.

  // These are gauges, read at the end of the interval.
  std::optional<double> running, waiting, paused;  // Numbers of requests.
  std::optional<double> kv_cache_usage;            // From 0 to 1, on the fullest rank.

  // These cover the whole interval. The input tokens include the cached ones only if `cached_tokens` is known.
  std::optional<double> input_tokens, cached_tokens, preemptions;
  std::optional<double> input_tokens_per_second, output_tokens_per_second, requests_per_second, preemptions_per_second;
  Latencies first_token, between_tokens, queue_time, prefill_time;
  std::optional<double> output_tokens, evicted_tokens;
  std::optional<double> eager_share;  // The share of the decode steps that ran outside graphs.
  // With speculative decoding, the tokens that a request gained in each step, and those that were drafted for it.
  std::optional<double> accept_length, draft_length;

  // These are gauges that only some sources have.
  std::optional<double> busiest_running;  // The requests on the data-parallel rank that runs the most.
  // The engine's own moving averages of the prefix cache's hit rate, for a source without `cached_tokens`. The external
  // rate is the share of the remaining tokens that came from offloaded memory, and is empty without offloading.
  std::optional<double> hit_rate, external_hit_rate;
};

// Tells the engine from the names of the stored series, which also works for one that a script has started. Returns
// null if no known engine has such series. `with_stale` also counts series that the latest scrape lacked.
const engines::Engine* DetectEngine(const metrics::Store& store, bool with_stale = false);

Vitals Measure(const metrics::Store& store, const metrics::Window& window, bool with_stale = false);

}  // namespace stepscope::vitals
