#pragma once

#include <string>

#include "analysis/triage/run_analysis.h"
#include "base/core/json.h"
#include "base/render/document.h"

// What triage and explain both say of a run.
namespace stepscope::sections {

// Trace, engine, model, device, set-up, ranks, steps, busy time and sources.
render::Facts HeadFacts(const triage::RunAnalysis& run);
void AppendHead(render::Document& document, const std::string& title, const triage::RunAnalysis& run);
void AppendNotes(render::Document& document, const triage::RunAnalysis& run);

// schema, warnings, notes, workload, model and the shown rank.
Json RunJson(const std::string& schema, const triage::RunAnalysis& run);
// path, engine, rank, device and what else tells which trace it is.
Json TraceJson(const runs::Identity& identity, const triage::RankAnalysis& rank);
Json CategoriesJson(const timeline::CategoryTimes& times);
Json RolesJson(const llm::RoleTimes& times);

// "gemm 61.2%, attention 20.1%, …"
std::string DescribeCategories(const timeline::CategoryTimes& times, std::size_t most = 6);
// "Decode"
std::string StageTitle(timeline::Stage stage);

}  // namespace stepscope::sections
