#pragma once

#include <optional>

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

struct TriageOptions {
  double min_share = 0.01;  // Of the stage's GPU time.
  // Rows for each stage; 0 is all. Unset, Markdown keeps to a length that suits an agent's context.
  std::optional<std::size_t> kernel_limit, overlap_limit;
  bool brief = false;
};

render::Document TriageDocument(const triage::RunAnalysis& run, const TriageOptions& options);
Json TriageJson(const triage::RunAnalysis& run, const TriageOptions& options, JsonFor reader = JsonFor::kUsers);

}  // namespace stepscope::sections
