#pragma once

#include <vector>

#include "trace/timeline/host_steps.h"
#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Fills `steps`, `step_source` and each work's `step`. A kernel belongs to the step that launched it, however much
// later it ran. `hosts` are those of FindHostSteps(), `times` those of LaunchTimes(), and `hint` is the stage of steps
// whose own is not known.
void FindSteps(Timeline& timeline, std::vector<HostStep> hosts, const std::vector<Nanos>& times,
               std::optional<Stage> hint);

}  // namespace stepscope::timeline
