#pragma once

#include <cstddef>
#include <string>

#include "base/endpoint/request.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

struct SignalsQuery {
  Nanos window_ns = 0;       // The default of 0 means the whole run.
  std::size_t frames = 250;  // This limit applies to each profile.
  std::size_t errors = 10;
  std::size_t graphs = 20;
};

// Returns the /signals document. The caller holds the state's mutex.
std::string WriteSignals(const State& state, const SignalsQuery& query, Nanos now);

// Serves /signals, /metrics, /health and /ready.
endpoint::Reply Route(State& state, const endpoint::Request& request);

}  // namespace stepscope::observer
