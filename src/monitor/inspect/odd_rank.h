#pragma once

#include <string>
#include <vector>

#include "monitor/inspect/processes.h"

namespace stepscope::inspect {

// Sentences that name the process or rank which differs from the others. Where none does, they say what all are doing,
// or are empty.
std::string NameOddRank(const std::vector<Process>& processes);

}  // namespace stepscope::inspect
