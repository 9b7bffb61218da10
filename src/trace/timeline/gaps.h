#pragma once

#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Kernel and graph launches that have no GPU event. Those made while a graph is captured are not meant to have one.
std::vector<Row> LostLaunches(const Timeline& timeline);

// Fills `clock_skew` and `gaps`.
void FindGaps(Timeline& timeline);

}  // namespace stepscope::timeline
