// Decides which server of one run is compared with which server of another.
#pragma once

#include <vector>

#include "diagnosis/servers/analysis.h"

namespace stepscope::server_diff {

// Returns the partner in `before` of each server in `after`, or null where it has none.
//
// Routers pair only with routers, and prefill workers with prefill workers. Among the rest, the best pairs are taken
// first: by having steps to compare, then by model, role, name and settings, and last by the order of their names. A
// server that is left over, such as a new replica, shares its best partner with another.
std::vector<const servers::Analysis*> PairServers(const std::vector<servers::Analysis>& before,
                                                  const std::vector<servers::Analysis>& after);

// Returns whether both models are known and their names differ. The folder that a model is kept in does not count.
bool HaveDifferentModels(const deployment::Server& a, const deployment::Server& b);

}  // namespace stepscope::server_diff
