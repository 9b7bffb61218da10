#pragma once

#include <vector>

#include "analysis/ranks/imbalance.h"
#include "analysis/ranks/waits.h"

namespace stepscope::ranks {

// Sets the result's straggler, verdict and recoverable times. Its ranks and stages must be filled in.
void JudgeRanks(const Traces& traces, const std::vector<MatchedGroup>& matched, const std::vector<Waits>& waits,
                const Contrasts& contrasts, Result& result);

}  // namespace stepscope::ranks
