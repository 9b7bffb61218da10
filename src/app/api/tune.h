#pragma once

#include <optional>

#include "analysis/diff/diff.h"
#include "base/core/progress.h"
#include "serving/tune/options.h"
#include "serving/tune/report.h"

namespace stepscope::api {

struct TuneResult {
  tune::Result search;
  std::optional<diff::Result> trace_diff;  // Compares the profiles of the baseline and the winner, if both were taken.
};

// Returns what Tune() would do, without launching or writing anything. Throws InputError.
tune::Plan PlanTune(const tune::TuneOptions& options, Progress& progress);

// Runs or resumes a search, and saves report.md, report.json and report.html in its folder. Throws Error if the
// baseline fails, and Cancelled. It forks, so no other thread may be running.
TuneResult Tune(const tune::TuneOptions& options, Progress& progress);

Json ToJson(const TuneResult& result, render::JsonFor reader = render::JsonFor::kUsers);
render::Document ToDocument(const TuneResult& result);

}  // namespace stepscope::api
