#pragma once

#include <optional>

#include "diagnosis/vitals/vitals.h"

namespace stepscope::bench {

// What the server's own metrics say about a run. They include the requests of other clients.
struct ServerStatistics {
  std::optional<double> queue_ms, prefill_ms;  // The means per request.
  std::optional<double> cached_share;          // A share of the input tokens.
  std::optional<double> preemptions;
  // The mean time to the first token that was spent neither in the queue nor in the request's own prefill. Most of it
  // is the wait for the step in progress, usually another prefill, before the scheduler admits the request.
  std::optional<double> behind_prefill_ms;
};

// `vitals` must cover the interval of the run.
ServerStatistics StatisticsOf(const vitals::Vitals& vitals);

}  // namespace stepscope::bench
