#pragma once

#include <string_view>
#include <vector>

#include "trace/timeline/host_time.h"
#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Kernel and graph launches that have no GPU event. Those made while a graph is captured are not meant to have one.
std::vector<Row> LostLaunches(const Timeline& timeline);

// The name of the host range that an export puts in place of steps that it leaves out between others.
inline constexpr std::string_view kLeftOutSteps = "steps left out of this export";
// Those ranges. They are neither idle time nor a part of any period.
WindowSet LeftOutSteps(const model::Trace& trace);

// Fills `clock_skew` and `gaps`.
void FindGaps(Timeline& timeline);

}  // namespace stepscope::timeline
