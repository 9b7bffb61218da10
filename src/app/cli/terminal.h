#pragma once

#include "base/core/progress.h"
#include "base/core/terminal.h"

namespace stepscope::cli {

// Notes, warnings and a progress bar on standard error.
Progress& TerminalProgress();

}  // namespace stepscope::cli
