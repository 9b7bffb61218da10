#pragma once

#include <vector>

#include "analysis/diff/diff.h"

namespace stepscope::diff {

// Keys and tokens are taken out first, so a change to one is not listed.
std::vector<ArgumentChange> CompareArguments(const runs::ServerArguments& before, const runs::ServerArguments& after);

// They differ only in what each launch chooses anew, such as ports and seeds.
bool AreOfOneSetup(const runs::ServerArguments& a, const runs::ServerArguments& b);

}  // namespace stepscope::diff
