#include "analysis/findings/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace stepscope::findings {
namespace {

template <typename Entry>
const Entry& RequireStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const Entry* entry = FindStage(entries, stage);
  if (entry == nullptr) throw std::logic_error("an analysis lacks a stage that has steps");
  return *entry;
}

}  // namespace

StageFindings::StageFindings(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage)
    : identity(run.traces[trace].first),
      rank(run.traces[trace].second),
      tables(RequireStage(rank.tables.stages, stage.stage)),
      summary(stage),
      idle(RequireStage(rank.idle.stages, stage.stage)),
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
  for (const steps::StageSummary& summary : rank.steps.stages) {
    StageFindings stage(run, trace, summary);
    AddIdleFindings(stage, AddStragglerFinding(stage));
    AddCommunicationFinding(stage);
    AddFusionFindings(stage);
    AddLayerFinding(stage);
    AddRooflineFinding(stage);
  }
}

}  // namespace stepscope::findings
