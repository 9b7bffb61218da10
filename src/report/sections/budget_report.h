#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// Appends one table, which has a column for each stage of the shown traces.
void AppendBudgets(render::Document& document, const triage::RunAnalysis& run, double min_share);

// Returns a stage's period, budget and related fields. `stage` is null for the work outside all steps.
Json BudgetJson(const triage::RankAnalysis& rank, const steps::StageSummary* stage, JsonFor reader);

Json ToJson(const std::vector<steps::BudgetPart>& parts);

}  // namespace stepscope::sections
