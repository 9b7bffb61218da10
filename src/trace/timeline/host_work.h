#pragma once

#include <span>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Returns the CPU work that starts within the step's period.
std::span<const HostWork> HostWorkOf(const Timeline& timeline, const Step& step);

// Returns "Ascend" if the trace is from that device, whose events are not read. Otherwise returns an empty string.
std::string_view UnreadDevice(const model::Trace& trace);

}  // namespace stepscope::timeline
