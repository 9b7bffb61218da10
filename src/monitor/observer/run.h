#pragma once

#include <string>
#include <vector>
#include "base/core/progress.h"
#include "monitor/observer/options.h"

namespace stepscope::observer {

// Implements `stepscope run`: it wraps the command and exits as the command does. It throws only before the command has
// started.
[[noreturn]] void Run(const RunOptions& options, const std::vector<std::string>& command, Progress& progress);

}  // namespace stepscope::observer
