#pragma once

#include <string>
#include <vector>

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

// The parts of a report that triage and explain share.
namespace stepscope::sections {

// Returns each server's traces, engine, model, device, configuration, ranks, steps, busy time and sources. If there are
// several servers, each row's name starts with its server's name.
render::Facts HeadFacts(const triage::RunAnalysis& run);
// Appends those facts. If there are several servers, each has `heading` and its name above them.
void AppendHead(render::Document& document, const triage::RunAnalysis& run, const std::string& heading = "Server");
void AppendNotes(render::Document& document, const std::vector<findings::Note>& notes);
Json NotesJson(const std::vector<findings::Note>& notes);

// Returns the top-level fields, apart from the traces and the findings.
Json RunJson(const std::string& schema, const triage::RunAnalysis& run);
// Returns the fields that identify a server. `traced` is null if it has no traces.
Json ServerJson(const deployment::Server& server, const triage::RunAnalysis& run, const triage::ServerAnalysis* traced);
// Returns the fields that identify a trace.
Json TraceJson(const triage::RunAnalysis& run, const runs::Identity& identity, const triage::RankAnalysis& rank);
Json CategoriesJson(const timeline::CategoryTimes& times);
Json RolesJson(const llm::RoleTimes& times);

// Returns text such as "gemm 61.2%, attention 20.1%".
std::string DescribeCategories(const timeline::CategoryTimes& times, std::size_t limit = 6);
// Returns text such as "Decode".
std::string StageTitle(timeline::Stage stage);

}  // namespace stepscope::sections
