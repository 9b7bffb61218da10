#pragma once

#include <string>
#include <utility>
#include <vector>

#include "diagnosis/deployment/server.h"

namespace stepscope::deployment {

// Returns the keys and values of the few settings that matter most for speed, in the order in which to show them.
std::vector<std::pair<std::string, std::string>> MainSettings(const Server& server);

}  // namespace stepscope::deployment
