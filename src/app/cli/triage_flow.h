#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "report/sections/explain_report.h"
#include "report/sections/triage_report.h"

namespace stepscope::cli {

struct TriageRequest {
  InputFlags input;  // input.request has the paths and the mapping paths.
  std::optional<int> rank;
  sections::TriageOptions triage;
  sections::ExplainOptions explain;
  std::string output;  // The file that the report will go to, which must not be one of the traces.
  bool page = false;   // It will be written as HTML too, so keep what the timeline and the flame graph need.
};

// Both read and analyse the traces at once, and print the warnings. The report may be written many times.
Report TriageReport(const TriageRequest& request);
Report ExplainReport(const TriageRequest& request);

}  // namespace stepscope::cli
