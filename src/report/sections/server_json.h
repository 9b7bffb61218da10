#pragma once

#include "report/sections/server_report.h"

namespace stepscope::sections {

// Returns triage's `servers`, in order of name. Each has the same fields, whether it has traces, other evidence or
// both.
Json ServersJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, JsonFor reader);

}  // namespace stepscope::sections
