#pragma once

#include <vector>

#include "analysis/ranks/imbalance.h"
#include "analysis/ranks/waits.h"

namespace stepscope::ranks {

// Sets the result's straggler, verdict and recoverable times. Its ranks and stages must already be filled in.
//
// Each rank is charged with the time in which all others waited for it alone. Some rank is always last, so a rank is
// the straggler only if its charge is well above that of the runner-up in its groups, and the margin between them is a
// noticeable share of the step. Its extra compute and host time then give the cause.
void FindStraggler(const Traces& traces, const std::vector<MatchedGroup>& matched, const std::vector<Waits>& waits,
                   const Contrasts& contrasts, Result& result);

}  // namespace stepscope::ranks
