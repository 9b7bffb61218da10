#pragma once

#include "app/api/analyse.h"
#include "app/cli/output.h"
#include "report/sections/explain_report.h"
#include "report/sections/triage_report.h"

namespace stepscope::cli {

// The report refers to `analysis`, which must outlive it. `explain` applies to the sections that the HTML page adds.
Report TriageReport(const api::Analysis& analysis, const sections::TriageOptions& triage,
                    const sections::ExplainOptions& explain = {});

}  // namespace stepscope::cli
