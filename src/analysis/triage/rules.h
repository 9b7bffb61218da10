#pragma once

#include <map>
#include <string>
#include <string_view>

#include "analysis/triage/ledger.h"
#include "analysis/triage/run_analysis.h"

// A rule looks at one stage of one trace, draws a saving from a copy of its ledger, and offers a finding with it.
namespace stepscope::triage {

// Of the period: the least saving for which a kernel is worth changing.
inline constexpr double kLeastKernelShare = 0.03;
// A shorter one is bound by latency, which no tuning removes.
inline constexpr Nanos kShortestTunableGemm = 15 * kMicrosecond;
// Of its stage. A smaller GEMM is neither worth tuning nor a fair yardstick.
inline constexpr double kLeastGemmShare = 0.02;
// Nor is one with more than this many times the work, over which its start and its last wave are spread.
inline constexpr double kLargestYardstick = 4.5;

class StageCase {
 public:
  StageCase(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage);

  const RunAnalysis& run() const { return run_; }
  const runs::Identity& identity;
  const RankAnalysis& rank;
  const kernels::StageTables& tables;
  const steps::StageSummary& summary;
  const steps::Lateness& lateness;

  // A copy to draw from.
  Ledger ledger() const { return ledger_; }
  // Keeps the finding, and the draws made on `after`, if they reach that share of the period.
  bool Offer(const Ledger& after, double least_share, Finding finding);
  // Keeps a finding that promises no saving.
  void State(Finding finding);
  bool HasFinding(std::string_view subject) const;
  void AddNote(Note note) { triage::AddNote(run_, std::move(note)); }

  // Without what the profiler added, where that is known.
  Nanos period() const { return period_; }
  // What has been drawn on `after`.
  Nanos Saving(const Ledger& after) const { return ledger_.left().total() - after.left().total(); }
  // "1.20 ms (9.7%)", of the period.
  std::string Describe(Nanos time) const;
  // "a decode step", or "the recording" where steps are not known.
  std::string Unit() const;
  bool has_prompts() const { return HasPrompts(summary.stage); }
  // A sentence for a finding on kernels, with a space before it; empty unless the step waits for its host.
  std::string HostBoundCaveat() const;

  // Null where the stage does not run it.
  const kernels::KernelRow* KernelNamed(std::string_view name) const;
  // Gives the finding the engine's remedy as its action and change. False where there is none.
  bool Prescribe(engines::RemedyKind kind, Finding& finding) const;
  engines::RemedyKind GemmRemedy() const;

 private:
  RunAnalysis& run_;
  std::size_t trace_;
  Ledger ledger_;
  Nanos period_;
  std::map<std::string_view, const kernels::KernelRow*> kernels_;
};

using Rule = void (*)(StageCase& stage);

// rank_rules.cc
void FindStraggler(StageCase& stage);
void FindCostlyCollectives(StageCase& stage);
// host_rules.cc
void FindCostlyRanges(StageCase& stage);
void FindGuardTime(StageCase& stage);
void FindSlowFunctions(StageCase& stage);
void FindSerialScheduling(StageCase& stage);
void FindInputWait(StageCase& stage);
void FindSynchronisations(StageCase& stage);
void FindLaunchOverhead(StageCase& stage);
void FindLesserFunctions(StageCase& stage);
void FindOtherHostTime(StageCase& stage);
// kernel_rules.cc
void FindSlowLayers(StageCase& stage);
void FindChains(StageCase& stage);
void FindLargeCopies(StageCase& stage);
void FindOldKernels(StageCase& stage);
void FindSlowGemms(StageCase& stage);
// floor_rules.cc
void FindSlowRoles(StageCase& stage);
void FindUnquantisedModules(StageCase& stage);
void FindCacheReads(StageCase& stage);
void FindStepNearFloor(StageCase& stage);

// Runs every rule on each of the trace's stages. Returns each stage's period without the profiler's cost.
std::vector<Nanos> ApplyRules(RunAnalysis& run, std::size_t trace);

}  // namespace stepscope::triage
