#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "analysis/findings/run_analysis.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

struct ExplainOptions {
  double min_share = 0.01;
  std::vector<std::string> only;  // Of ExplainSections(); empty for all.

  bool Shows(const char* section) const { return only.empty() || std::count(only.begin(), only.end(), section) > 0; }
};

std::vector<std::string> ExplainSections();
render::Document ExplainDocument(const findings::RunAnalysis& run, const ExplainOptions& options);
Json ExplainJson(const findings::RunAnalysis& run, const ExplainOptions& options);

}  // namespace stepscope::sections
