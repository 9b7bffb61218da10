#pragma once

#include <string>
#include <vector>

#include "serving/server/server.h"

namespace stepscope::profile {

// Throws EnvironmentError where the server runs with a variable under which a capture would crash it. The variable is
// looked for in what the server reports, in the words that launched it, and in its processes on this machine.
void RefuseHarmfulVariables(const server::Server& server, const std::vector<std::string>& launched_words);

}  // namespace stepscope::profile
