#pragma once

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// The first few, or with `all` every one.
void AppendFindings(render::Document& document, const triage::RunAnalysis& run, bool all);
Json FindingsJson(const triage::RunAnalysis& run);

// A sentence or two: what gains are shares of.
std::string DescribeWorkload(const triage::RunAnalysis& run);

}  // namespace stepscope::sections
