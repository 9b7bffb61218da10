#pragma once

#include <optional>

#include "analysis/triage/run_analysis.h"
#include "report/sections/columns.h"
#include "report/sections/server_report.h"

namespace stepscope::sections {

struct TriageOptions {
  double min_share = 0.01;  // A share of the stage's GPU time.
  // These limit the rows of each stage, and 0 means all. If unset, a brief report picks a length that suits an agent's
  // context.
  std::optional<std::size_t> kernel_limit, overlap_limit;
  bool brief = false;
  bool beside_servers = false;  // Sections about servers share the report, so a brief one has less room for traces.
};

// The run may have no traces if there are `analyses`.
render::Document TriageDocument(const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                                const TriageOptions& options);
Json TriageJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, const TriageOptions& options,
                JsonFor reader = JsonFor::kUsers);

}  // namespace stepscope::sections
