#pragma once

#include <vector>

#include "trace/timeline/host_steps.h"
#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Fills `steps` with their loads and events, `step_source`, and each work's `step`. A kernel belongs to the step that
// launched it, however much later it ran. `hosts` are those of FindHostSteps(), and `times` those of LaunchTimes().
void FindSteps(Timeline& timeline, std::vector<HostStep> hosts, const std::vector<Nanos>& times);

}  // namespace stepscope::timeline
