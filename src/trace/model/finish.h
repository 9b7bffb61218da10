#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "trace/model/trace.h"

// The last steps of TraceBuilder::Finish().
namespace stepscope::model {

// Sorts all events, drops those that lie far outside the recording, and moves `calls` and `gpu` into the trace. Returns
// how many it dropped.
std::int64_t OrderEvents(Trace& trace, std::deque<Call>& calls, std::deque<GpuEvent>& gpu, int threads);

// Links each GPU event to its launch. A kernel without a collective record gets that of its operator.
void LinkLaunches(Trace& trace, const std::map<std::int64_t, Row>& collective_of_operator);

}  // namespace stepscope::model
