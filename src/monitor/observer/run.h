#pragma once

#include <string>
#include <vector>
#include "base/core/progress.h"
#include "monitor/observer/options.h"

namespace stepscope::observer {

// `stepscope run`: wraps the command, and ends as it does. Throws only before the command has started.
[[noreturn]] void Run(const RunOptions& options, const std::vector<std::string>& command, Progress& progress);

}  // namespace stepscope::observer
