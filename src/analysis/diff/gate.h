#pragma once

#include <vector>

#include "analysis/diff/stages.h"

namespace stepscope::diff {

// Fails if, on any rank, the period of a stage or of a load with enough steps grew by more than both `bar` and
// the noise. Where the noise is not known, the bar alone decides.
Gate JudgeGate(const std::vector<Comparison>& comparisons, double bar);

}  // namespace stepscope::diff
