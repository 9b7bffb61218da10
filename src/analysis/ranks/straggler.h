#pragma once

#include <vector>

#include "analysis/ranks/imbalance.h"
#include "analysis/ranks/ledger.h"

namespace stepscope::ranks {

// Sets the result's straggler, verdict and recoverable times. Its ranks and stages must be filled in.
void JudgeRanks(const Traces& traces, const std::vector<Team>& teams, const std::vector<Ledger>& ledgers,
                const Contrasts& contrasts, Result& result);

}  // namespace stepscope::ranks
