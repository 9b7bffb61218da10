#pragma once

#include <cstddef>
#include <string>

#include "endpoint/request.h"
#include "monitor/state.h"

namespace stepscope::monitor {

struct SignalsQuery {
  Nanos window_ns = 0;       // 0: the whole run.
  std::size_t frames = 250;  // For each profile.
  std::size_t errors = 10;
  std::size_t graphs = 20;
};

// The /signals document. The caller holds the state's mutex.
std::string WriteSignals(const State& state, const SignalsQuery& query, Nanos now);

// Serves /signals, /metrics and /health.
endpoint::Reply Route(State& state, const endpoint::Request& request);

}  // namespace stepscope::monitor
