#pragma once

#include <map>
#include <optional>

#include "knowledge/engines/metrics_traits.h"
#include "serving/server/server.h"

namespace stepscope::bench {

// What the server's own metrics say of a run, other clients' requests included.
struct ServerView {
  std::optional<double> queue_ms, prefill_ms;  // Means.
  std::optional<double> cached_share;          // Of the input tokens.
  std::optional<double> preemptions;
  // The mean time to the first token that was spent neither in the queue nor in the request's own prefill. Most of it
  // is the wait for the step in progress, usually another prefill, before the scheduler takes the request in.
  std::optional<double> behind_prefill_ms;
};

// Totals on the server's metrics page. Empty where it has none.
class ServerCounters {
 public:
  explicit ServerCounters(const server::Server& server);
  ServerCounters(const engines::MetricsTraits& traits, std::string_view page);
  // Of a gauge's series; 0 where there is none.
  double Largest(engines::Vital vital) const { return totals_.contains(vital) ? totals_.at(vital).largest : 0; }
  ServerView Since(const ServerCounters& before) const;

 private:
  struct Total {
    double count = 0, sum = 0;  // A counter has only the first.
    double largest = 0;
  };
  std::map<engines::Vital, Total> totals_;
};

}  // namespace stepscope::bench
