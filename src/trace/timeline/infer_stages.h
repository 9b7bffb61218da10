#pragma once

#include <optional>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Sets each step's `replay`. A step whose stage the host does not show gets `hint`, else the one that its kernels
// show, if they do.
void InferStages(Timeline& timeline, const catalog::Catalog& catalog, std::optional<Stage> hint);

}  // namespace stepscope::timeline
