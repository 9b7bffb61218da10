#pragma once

#include "analysis/findings/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// The first few, or with `all` every one.
void AppendFindings(render::Document& document, const findings::RunAnalysis& run, bool all);
Json FindingsJson(const findings::RunAnalysis& run);

// A sentence or two: what gains are shares of.
std::string DescribeWorkload(const findings::RunAnalysis& run);

}  // namespace stepscope::sections
