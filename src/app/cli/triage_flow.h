#pragma once

#include <string>

#include "app/api/analyse.h"
#include "app/cli/output.h"
#include "report/sections/explain_report.h"
#include "report/sections/triage_report.h"

namespace stepscope::cli {

struct TriageRequest : api::AnalysisRequest {
  sections::TriageOptions triage;
  sections::ExplainOptions explain;
};

// Both read and analyse the traces at once, and print the warnings. The report may be written many times.
Report TriageReport(const TriageRequest& request);
Report ExplainReport(const TriageRequest& request);

}  // namespace stepscope::cli
