#pragma once

#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// A step as the host shows it.
struct HostStep {
  Nanos opens = 0;  // From here on, launches prepare this step. Not after `start`.
  Nanos start = 0, end = 0;
  engines::Load load;
};

// From the engine's markers, else its Python frames, else the profiler's own steps. In order and disjoint. Sets
// `step_source` and `step_caveat` if it finds any.
std::vector<HostStep> FindHostSteps(Timeline& timeline);

}  // namespace stepscope::timeline
