#pragma once

#include "analysis/triage/run_analysis.h"

namespace stepscope::triage {

// Adds notes that say what the shown traces leave unknown, and how to capture it.
void AddNotes(RunAnalysis& run);

// Returns the part of the stage's period that no rule had enough information to check.
steps::Budget UncheckedTime(const RankAnalysis& rank, const steps::StageSummary& stage);

}  // namespace stepscope::triage
