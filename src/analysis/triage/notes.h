#pragma once

#include "analysis/triage/run_analysis.h"

namespace stepscope::triage {

// Says what the shown traces leave unknown, and which capture would supply it.
void AddNotes(RunAnalysis& run);

// The part of the stage's period on which no rule could pass judgement.
steps::Budget NotJudged(const RankAnalysis& rank, const steps::StageSummary& stage);

}  // namespace stepscope::triage
