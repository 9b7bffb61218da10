#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// Lists the first few findings, or every one if `all` is set.
void AppendFindings(render::Document& document, const triage::RunAnalysis& run, bool all);
Json FindingsJson(const triage::RunAnalysis& run);

// Returns a sentence that says what the gains are shares of.
std::string DescribeWorkload(const triage::RunAnalysis& run);

}  // namespace stepscope::sections
