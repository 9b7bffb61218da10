#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "trace/model/trace.h"

// The builder's last steps.
namespace stepscope::model {

// Drops the events that lie far outside the recording, orders the rest, and moves `calls` and `gpu` into the trace.
// Returns how many it dropped.
std::int64_t OrderEvents(Trace& trace, std::deque<Call>& calls, std::deque<GpuEvent>& gpu, int threads);

// Ties each GPU event to its launch, and a kernel that has no record of a collective to its operator's.
void LinkLaunches(Trace& trace, const std::map<std::int64_t, Row>& collective_of_operator);

}  // namespace stepscope::model
