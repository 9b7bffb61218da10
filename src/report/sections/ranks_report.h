#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// Sets "ranks" to the comparison of the only server's ranks. If there are several servers it is null, and each entry of
// "servers" gets its own.
void AddRanksJson(Json& json, const triage::RunAnalysis& run, JsonFor reader);
// Appends the comparison of one server's ranks, or says why there is none.
void AppendRanks(render::Document& document, const triage::RunAnalysis& run, std::size_t server);

}  // namespace stepscope::sections
