#pragma once

#include <string>
#include <vector>

#include "monitor/observer/plan.h"

namespace stepscope::observer {

// `stepscope run`: wraps the command, and ends as it does. Throws only before the command has started.
[[noreturn]] void Run(const RunOptions& options, const std::vector<std::string>& command);

}  // namespace stepscope::observer
