#pragma once

#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Kernel and graph launches that have no GPU event. Those made while a graph is captured are not meant to have one.
std::vector<Row> LostLaunches(const Timeline& timeline);

// Fills `gaps`.
void FindGaps(Timeline& timeline);

// Gives each step the idle time of the gaps in it and before it.
void AddIdleToSteps(Timeline& timeline);

}  // namespace stepscope::timeline
