#pragma once

#include "base/core/progress.h"
#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// Launches nothing and writes nothing. Throws InputError.
Plan PlanSearch(const TuneOptions& options, const Helpers& helpers, Progress& progress);

// Goes on from what the folder holds. Throws Error where the baseline fails, and Cancelled. It forks, so no other
// thread may be running.
Result RunSearch(const TuneOptions& options, const Helpers& helpers, Progress& progress);

}  // namespace stepscope::tune
