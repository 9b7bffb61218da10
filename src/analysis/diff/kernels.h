#pragma once

#include <vector>

#include "analysis/diff/loads.h"

namespace stepscope::diff {

// Fills in the stage's categories, kernels and operators from its compared loads.
void CompareKernels(const Both<Side>& sides, const std::vector<const LikeSteps*>& loads, double min_share,
                    StageChange& stage);

}  // namespace stepscope::diff
