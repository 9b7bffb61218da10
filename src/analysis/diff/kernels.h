#pragma once

#include <vector>

#include "analysis/diff/step_groups.h"

namespace stepscope::diff {

// Fills in the stage's categories, roles, kernels and operators from its compared loads.
void CompareKernels(const Both<Side>& sides, const std::vector<const StepGroup*>& loads, double min_share,
                    StageChange& stage);

}  // namespace stepscope::diff
