#pragma once

#include <vector>

#include "analysis/ranks/waits.h"

namespace stepscope::ranks {

// Returns the latest rank of each group in each layer that has experts. A rank whose experts get more tokens reaches
// the collective after them late, and so waits less than the others do.
std::vector<LateLayer> FindLateLayers(const Traces& traces, const std::vector<MatchedGroup>& matched,
                                      const std::vector<Waits>& waits);

}  // namespace stepscope::ranks
