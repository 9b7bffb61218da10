#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

// Where an engine's metrics are and what it calls them. Members bear the names of the keys of its metrics.toml.
namespace stepscope::engines {

enum class Vital : std::uint8_t {
  kRunning,
  kWaiting,
  kPaused,
  kKvCacheUsage,
  kInputTokens,
  kOutputTokens,
  kRequests,
  kPreemptions,
  kFirstToken,
  kBetweenTokens,
  kQueueTime,
  kPrefillTime,
  kCachedTokens
};
constexpr auto NamesOf(Vital) {
  using enum Vital;
  return std::to_array<Named<Vital>>({{kRunning, "running"},
                                      {kWaiting, "waiting"},
                                      {kPaused, "paused"},
                                      {kKvCacheUsage, "kv_cache_usage"},
                                      {kInputTokens, "input_tokens"},
                                      {kOutputTokens, "output_tokens"},
                                      {kRequests, "requests"},
                                      {kPreemptions, "preemptions"},
                                      {kFirstToken, "first_token"},
                                      {kBetweenTokens, "between_tokens"},
                                      {kQueueTime, "queue_time"},
                                      {kPrefillTime, "prefill_time"},
                                      {kCachedTokens, "cached_tokens"}});
}

struct MetricsTraits {
  std::string path;                 // Empty: it has no page.
  std::string list_path;            // Where others have their page, it has a JSON list that each reading empties.
  std::string add_flag;             // We add it to the command line.
  bool needs_key = false;           // The page is behind the server's API key.
  std::vector<std::string> health;  // The first that exists answers 200 while it serves. None may run the model.
  std::vector<std::string> replica_labels;  // Series that differ only in these repeat one figure.
  std::string breakdown_label;              // A gauge with this label set is a part of the one without.
  // Here and below, "name{label=start}" takes the series whose label begins so.
  std::map<Vital, std::vector<std::string>> names;  // The best first.
  std::vector<std::string> late;                    // Counters that move only when a request ends.

  // For telling a stall. An engine without `progress` cannot show one.
  std::vector<std::string> progress;  // One of them changes whenever a step has done a request's work.
  std::vector<std::string> arrivals;  // The front end counts requests here, even if the scheduler never sees them.
  std::string heartbeat;              // The scheduler's loop counts here, even while it is idle.
  std::string engine_label;           // It tells apart engines that can stall by themselves.
  double idle_lag_s = 0;              // Without the heartbeat, its gauges may show ended requests for so long.
};

}  // namespace stepscope::engines
