#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

// The keys of an engine's metrics.toml, which say where its metrics are and what it calls them.
namespace stepscope::engines {

// The keys of the [names] table.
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
  kCachedTokens,    // The prompt tokens that were not computed, whichever memory they came from.
  kExternalTokens,  // Those of them that came from offloaded memory.
  kCacheHits,       // Without kCachedTokens, the share of the queries that hit stands for the cached share.
  kCacheQueries,
  kEvictedTokens,
  kDecodeSteps,
  kEagerSteps,  // The decode steps that ran outside graphs.

  // Speculative decoding. A draft is that of one request in one step.
  kDrafts,
  kDraftedTokens,
  kAcceptedTokens,
  kAcceptLength,    // A gauge, for an engine that does not count its drafts.
  kVerifiedLength,  // A gauge of the drafted tokens and the one before them.

  // These gauges do not change while the server runs.
  kKvTokens,
  kContext,
  kCacheSettings,  // Its labels are settings.
  kWeightsGib,
  kKvCacheGib,
  kGraphsGib,
  kStartupSeconds,
  kWeightsSeconds,
  kKvCacheSeconds,
  kGraphsSeconds,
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
                                      {kCachedTokens, "cached_tokens"},
                                      {kExternalTokens, "external_tokens"},
                                      {kCacheHits, "cache_hits"},
                                      {kCacheQueries, "cache_queries"},
                                      {kEvictedTokens, "evicted_tokens"},
                                      {kDecodeSteps, "decode_steps"},
                                      {kEagerSteps, "eager_steps"},
                                      {kDrafts, "drafts"},
                                      {kDraftedTokens, "drafted_tokens"},
                                      {kAcceptedTokens, "accepted_tokens"},
                                      {kAcceptLength, "accept_length"},
                                      {kVerifiedLength, "verified_length"},
                                      {kKvTokens, "kv_tokens"},
                                      {kContext, "context"},
                                      {kCacheSettings, "cache_settings"},
                                      {kWeightsGib, "weights_gib"},
                                      {kKvCacheGib, "kv_cache_gib"},
                                      {kGraphsGib, "graphs_gib"},
                                      {kStartupSeconds, "startup_seconds"},
                                      {kWeightsSeconds, "weights_seconds"},
                                      {kKvCacheSeconds, "kv_cache_seconds"},
                                      {kGraphsSeconds, "graphs_seconds"}});
}

// A way for an operator to make the server hold its requests on purpose.
struct PauseRule {
  std::string begin, end;  // The routes that begin and end the pause.
  bool is_sleep = false;   // The pause also frees the model's memory.
};

// Wherever a series is named, "name{label=start}" selects those series whose label's value begins with "start".
struct MetricsTraits {
  std::string path;             // The route of its Prometheus metrics, or empty if it has none.
  std::string list_path;        // A route that looks like metrics, but returns a JSON list and empties it. We avoid it.
  std::string add_flag;         // The flag that turns metrics on, which we add to the launch command.
  bool needs_key = false;       // A scrape needs the server's API key.
  bool scrape_waits = false;    // Scrapes are answered between steps, so a long step delays them.
  std::string idle_sleep_flag;  // With this flag the server sleeps when idle, and a scrape would keep it awake.
  std::vector<std::string> health;  // Health routes, of which we use the first that exists. None may run the model.
  std::vector<std::string> replica_labels;          // Series that differ only in these labels repeat one figure.
  std::string breakdown_label;                      // A gauge with this label is a part of the gauge without it.
  std::map<Vital, std::vector<std::string>> names;  // The series for each vital, in order of preference.
  std::vector<std::string> other_queues;            // Gauges of further requests that count as waiting.
  std::vector<std::string> late;                    // Counters that change only when a request ends.
  bool omits_first_tokens = false;  // An output counter that is not late leaves out each request's first token.

  // These keys detect a stall, which is impossible without `progress`.
  std::vector<std::string> progress;  // At least one of these series changes whenever a step does useful work.
  std::vector<std::string> arrivals;  // These count requests at the front end, even if the scheduler never sees them.
  std::string heartbeat;              // This counts the iterations of the scheduler's loop, even while it is idle.
  double idle_lag_s = 0;              // Without a heartbeat, the gauges may show finished requests for this long.
  std::string engine_label;           // The label that tells apart data-parallel ranks, which can stall separately.
  std::string engine_noun;            // What the engine calls such a rank.
  Pattern engine_title;               // Matches the process titles of such a rank, and captures the group `rank`.
  std::string worker_label;           // The label that a router adds to the series of each server behind it.

  // These keys find requests and pauses in the console output.
  Pattern access_line;                      // Matches the log line of a successful request, and captures `route`.
  std::vector<std::string> request_routes;  // Routes that run the model. List them if `arrivals` does not count them.

  // These keys tell a pause from a stall.
  std::vector<PauseRule> pauses;
  std::vector<std::string> route_counters;  // Counters of calls to each route, in order of preference.
  std::string route_label;                  // The label of those counters that holds the route.
  std::vector<std::string> paused_while;    // The server is paused while one of these gauges is above 0.
  std::string awake;                        // A gauge that is 0 while the server sleeps.
  std::string pause_route;  // The scheduler answers this route with one JSON field: whether it is paused.
};

}  // namespace stepscope::engines
