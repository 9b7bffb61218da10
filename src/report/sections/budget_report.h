#pragma once

#include <map>
#include <string_view>

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// The page's legends use these too. A part that is not listed is shown under its name.
inline const std::map<std::string_view, std::string_view> kBudgetPartTitles = {{"transfer", "collectives' transfer"},
                                                                               {"wait", "waiting for ranks"},
                                                                               {"host", "host launched late"},
                                                                               {"sync", "host blocked on a sync"},
                                                                               {"launch", "launch latency"}};

// Appends one table, which has a column for each stage of the shown traces, and then says what bounds the steps.
void AppendBudgets(render::Document& document, const triage::RunAnalysis& run, double min_share);

// Returns a stage's period, budget and related fields. `stage` is null for the work outside all steps.
Json BudgetJson(const triage::RankAnalysis& rank, const steps::StageSummary* stage, JsonFor reader);

Json ToJson(const std::vector<steps::BudgetPart>& parts);

}  // namespace stepscope::sections
