#pragma once

#include <vector>

#include "analysis/diff/stages.h"
#include "diagnosis/results/gate.h"

namespace stepscope::diff {

// What the gate judges: on each rank, the period of each stage and of each load with enough steps.
results::Evidence GatherEvidence(const std::vector<Comparison>& comparisons);

}  // namespace stepscope::diff
