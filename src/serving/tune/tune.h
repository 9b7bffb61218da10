#pragma once

#include "base/core/progress.h"
#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// Returns the plan without launching or writing anything. Throws InputError.
Plan PlanSearch(const TuneOptions& options, const Dependencies& dependencies, Progress& progress);

// Runs the search, or resumes the one in the output folder. Throws Error if the baseline fails, and Cancelled. It
// forks, so no other thread may be running.
Result RunSearch(const TuneOptions& options, const Dependencies& dependencies, Progress& progress);

}  // namespace stepscope::tune
