#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// One table, with a column for each stage of the shown traces.
void AppendBudgets(render::Document& document, const triage::RunAnalysis& run, double min_share);

// period_ns, unprofiled_ns, budget and the like. `stage` is null for work outside all steps.
Json BudgetJson(const triage::RankAnalysis& rank, const steps::StageSummary* stage, JsonFor reader);

Json ToJson(const std::vector<steps::BudgetPart>& parts);

}  // namespace stepscope::sections
