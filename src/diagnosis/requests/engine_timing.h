#pragma once

#include <optional>

#include "base/core/units.h"

namespace stepscope::requests {

// What an engine says about the timing of one request. The times are on the engine's clock, which may have any origin,
// even a different one for each request.
struct EngineTiming {
  std::optional<Nanos> received;    // Its front end took the request.
  std::optional<Nanos> dispatched;  // The front end passed it on to the scheduler.
  std::optional<Nanos> queued;      // The scheduler put it in the queue, which it does only between two steps.
  std::optional<Nanos> scheduled;   // Its first forward pass was started.
  std::optional<Nanos> prefilled;   // Its prefill ended.
  std::optional<Nanos> answered;    // The front end had its first token.
  std::optional<Nanos> finished;
  Nanos transfer = 0;  // The time between its prefill and its first token in which its KV cache was being moved.
  std::optional<int> preemptions;
};

}  // namespace stepscope::requests
