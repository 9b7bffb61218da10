#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "analysis/diff/step_groups.h"

namespace stepscope::diff {

// Maps each use of a kernel that vanished to the use that does its work in `after`.
//
// Uses are matched by module, operator, shapes, category or role, with the strictest rule first. Kernels in a CUDA
// graph may have none of those, so the rest are matched by their position and launch count in `examples`, which are two
// similar steps. `times` is each use's time per step, and 0 for a use that is not in the compared steps.
std::map<std::size_t, std::size_t> FindReplacements(const Both<Side>& sides, const Both<std::vector<double>>& times,
                                                    const Both<Side::Step>& examples);

}  // namespace stepscope::diff
