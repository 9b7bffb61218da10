// The steps that the requests of a profiled load waited for.
#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// Appends up to `rows` of the longest waits, or all of them for 0. Does nothing if there are none.
void AppendRequestWaits(render::Document& document, const triage::RunAnalysis& run, std::size_t rows);
Json RequestWaitsJson(const triage::RunAnalysis& run, JsonFor reader);

}  // namespace stepscope::sections
