#pragma once

#include "knowledge/llm/cost.h"

namespace stepscope::llm {

// If the config has a usable checkpoint, replaces the formulas' weights in `parts` with those of its tensors. The
// caches stay as they are.
void UseStoredWeights(const Config& config, const Shard& shard, const StepSize& size, std::map<Role, PartCost>& parts);

}  // namespace stepscope::llm
