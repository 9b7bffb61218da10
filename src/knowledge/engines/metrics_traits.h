#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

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

// A way in which its operator can make a server hold its requests on purpose.
struct PauseRule {
  std::string begin, end;  // The routes that begin and end it.
  bool is_sleep = false;   // It also frees the model's memory.
};

// "name{label=start}" stands for the series of that name whose label begins so.
struct MetricsTraits {
  std::string path;                 // Empty: it has no page.
  std::string list_path;            // Where others have their page, it has a JSON list that each reading empties.
  std::string add_flag;             // We add it to the command line.
  bool needs_key = false;           // The page is behind the server's API key.
  bool page_waits = false;          // The page is made between steps, so a long step delays it.
  std::string idle_sleep_flag;      // With this flag it sleeps when idle, and reading the page keeps it awake.
  std::vector<std::string> health;  // The first that exists answers 200 while it serves. None may run the model.
  std::vector<std::string> replica_labels;          // Series that differ only in these repeat one figure.
  std::string breakdown_label;                      // A gauge with this label set is a part of the one without.
  std::map<Vital, std::vector<std::string>> names;  // The best first.
  std::vector<std::string> other_queues;            // Their requests are waiting too.
  std::vector<std::string> late;                    // Counters that move only when a request ends.

  // For detecting a stall, which is impossible without `progress`.
  std::vector<std::string> progress;  // One of them changes whenever a step has done a request's work.
  std::vector<std::string> arrivals;  // The front end counts requests here, even if the scheduler never sees them.
  std::string heartbeat;              // The scheduler's loop counts here, even while it is idle.
  double idle_lag_s = 0;              // Without the heartbeat, its gauges may show ended requests for so long.
  std::string engine_label;           // It tells apart data-parallel ranks, which can stall separately.
  std::string engine_noun;            // What the engine calls such a rank.
  Pattern engine_title;               // Finds the group `rank` in the titles of such a rank's processes.
  std::string worker_label;           // A router adds it to the series of each server behind it.

  // For seeing requests and pauses in the console.
  Pattern access_line;                      // Finds the group `route` in the line of a successful request.
  std::vector<std::string> request_routes;  // The routes that run the model, where `arrivals` does not count them.

  // For telling a pause from a stall.
  std::vector<PauseRule> pauses;
  std::vector<std::string> route_counters;  // Counters of calls by `route_label`, the best first.
  std::string route_label;
  std::vector<std::string> paused_while;  // It is paused while one of these gauges is above 0.
  std::string awake;                      // A gauge that is 0 while it sleeps.
  std::string pause_route;                // The scheduler itself answers it, with one JSON field: whether it is paused.
};

}  // namespace stepscope::engines
