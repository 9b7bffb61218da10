#pragma once

#include <vector>

#include "diff/diff.h"

namespace stepscope::diff {

// Keys and tokens are taken out first, so a change to one is not listed.
std::vector<ArgumentChange> CompareArguments(const inputs::ServerArguments& before,
                                             const inputs::ServerArguments& after);

}  // namespace stepscope::diff
