#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "analysis/findings/run_analysis.h"

// Each kind of finding claims time of its own, so that savings never overlap: gaps belong to the host, sync and range
// findings; kernels to fusion, then layers, then the roofline; collectives to the straggler and to communication.
namespace stepscope::findings {

// An analysis's first entry for the stage, or null.
template <typename Entry>
const Entry* FindStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const auto found = std::ranges::find(entries, stage, &Entry::stage);
  return found == entries.end() ? nullptr : &*found;
}

// One stage of one trace, and the findings made for it so far.
class StageFindings {
 public:
  StageFindings(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage);

  const RunAnalysis& run() const { return run_; }
  const runs::Identity& identity;
  const RankAnalysis& rank;
  const kernels::StageTables& tables;
  const steps::StageSummary& summary;
  const steps::StageIdle& idle;

  // A step's time, with the gaps before it that it could do without.
  Nanos period() const { return period_; }
  Nanos PerStep(Nanos total) const { return total / summary.steps; }
  bool IsWorth(Nanos saving, double least_share) const { return saving > 0 && Share(saving, period_) >= least_share; }
  // "a decode step", or "the recording" where steps are not known.
  std::string Unit() const;
  // Fills in the stage and the trace.
  void Add(Finding finding);

 private:
  RunAnalysis& run_;
  std::size_t trace_;
  Nanos period_;
};

void AddFindings(RunAnalysis& run, std::size_t trace);

// Returns how much of this rank's own host time it has claimed, per step.
Nanos AddStragglerFinding(StageFindings& stage);
void AddCommunicationFinding(StageFindings& stage);
void AddIdleFindings(StageFindings& stage, Nanos claimed);
void AddFusionFindings(StageFindings& stage);
void AddLayerFinding(StageFindings& stage);
void AddRooflineFinding(StageFindings& stage);

}  // namespace stepscope::findings
