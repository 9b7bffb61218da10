#pragma once

#include <string>
#include <vector>

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

struct ExplainOptions {
  double min_share = 0.01;
  std::vector<std::string> only;  // Names from ExplainSections(). If it is empty, all sections are shown.
  bool why = false;               // Add the rule behind each inference, and the findings that were rejected.
};

std::vector<std::string> ExplainSections();
render::Document ExplainDocument(const triage::RunAnalysis& run, const ExplainOptions& options);
Json ExplainJson(const triage::RunAnalysis& run, const ExplainOptions& options, JsonFor reader = JsonFor::kUsers);

}  // namespace stepscope::sections
