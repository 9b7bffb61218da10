#pragma once

#include <vector>

#include "analysis/diff/stages.h"
#include "diagnosis/results/gate.h"

namespace stepscope::diff {

// Collects what the gate checks: on each rank, the period of each stage and of each load that has enough steps.
results::GateInput CollectGateInput(const std::vector<RankComparison>& comparisons);

}  // namespace stepscope::diff
