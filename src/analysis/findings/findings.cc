#include "analysis/findings/findings.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::findings {

StageFindings::StageFindings(RunAnalysis& run, std::size_t trace, std::size_t stage)
    : identity(run.traces[trace].first),
      rank(run.traces[trace].second),
      tables(rank.tables.stages[stage]),
      summary(rank.steps.stages[stage]),
      idle(rank.idle.stages[stage]),
      run_(run),
      trace_(trace),
      period_(std::max(summary.median_span, summary.median_busy + idle.per_step.total() - idle.per_step.unrecorded)) {}

std::string StageFindings::Unit() const {
  if (tables.steps == 0) return "the recording";
  return summary.stage == timeline::Stage::kOther ? "a step" : fmt::format("a {} step", EnumName(summary.stage));
}

void StageFindings::Add(Finding finding) {
  finding.stage = summary.stage;
  finding.trace = trace_;
  run_.findings.push_back(std::move(finding));
}

void AddFindings(RunAnalysis& run, std::size_t trace) {
  const RankAnalysis& rank = run.traces[trace].second;
  if (rank.tables.events == 0) return;
  for (std::size_t index = 0; index < rank.steps.stages.size(); ++index) {
    StageFindings stage(run, trace, index);
    AddIdleFindings(stage, AddStragglerFinding(stage));
    AddCommunicationFinding(stage);
    AddFusionFindings(stage);
    AddLayerFinding(stage);
    AddRooflineFinding(stage);
  }
}

}  // namespace stepscope::findings
