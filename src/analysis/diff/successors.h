#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "analysis/diff/loads.h"

namespace stepscope::diff {

// For each use of a kernel that vanished, the use that does its work in `after`: by module and operator or by role,
// else by its place and launch count in `examples`, which are like steps. `times` is each use's time per step, and 0
// for one that is not in the compared steps.
std::map<std::size_t, std::size_t> FindSuccessors(const Both<Side>& sides, const Both<std::vector<double>>& times,
                                                  const Both<Side::Step>& examples);

}  // namespace stepscope::diff
