#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"
#include "report/sections/server_report.h"

// A report has one list of findings. Those about servers come first, since they are about the time between steps too.
namespace stepscope::sections {

// Lists the first few findings, or every one if `all` is set.
void AppendFindings(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                    bool all);
Json FindingsJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, JsonFor reader);

// Returns a sentence that says what the gains are shares of. The run must have a trace.
std::string DescribeWorkload(const triage::RunAnalysis& run);

}  // namespace stepscope::sections
