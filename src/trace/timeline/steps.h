#pragma once

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Fills `steps`, `step_source` and each work's `step`. A kernel belongs to the step that launched it, however much
// later it ran. `hint` is the stage of steps whose own is not known.
void FindSteps(Timeline& timeline, std::optional<Stage> hint);

}  // namespace stepscope::timeline
