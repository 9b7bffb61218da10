#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "analysis/triage/ledger.h"
#include "analysis/triage/run_analysis.h"
#include "knowledge/engines/setup_traits.h"

// A rule is a function that looks at one stage of one trace and may add a finding. It takes a copy of the stage's
// ledger, draws from it the time that its advice would save, and passes that copy to AddFinding. An earlier rule has
// the first claim on time that two rules could explain, so specific causes run before general ones.
namespace stepscope::triage {

// A kernel is worth changing only if that saves this share of the period.
inline constexpr double kMinKernelShare = 0.03;
// A shorter GEMM is bound by latency, which tuning does not remove.
inline constexpr Nanos kMinTunableGemm = 15 * kMicrosecond;
// A GEMM with less than this share of its stage is neither worth tuning nor fair to compare another with.
inline constexpr double kMinGemmShare = 0.02;
// Nor is it fair to compare with one that has over this many times the work, which hides its start and its last wave.
inline constexpr double kMaxComparedSizeRatio = 4.5;

class RuleContext {
 public:
  RuleContext(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage);

  const runs::Server& server;
  const std::optional<ranks::Result>& compared_ranks;
  const runs::Identity& identity;
  const RankAnalysis& rank;
  const kernels::StageTables& tables;
  const steps::StageSummary& summary;
  const steps::Lateness& lateness;

  // Runs a rule. If it adds no finding, this records why. `sought` completes "The rule looks for".
  void Apply(Kind kind, std::string_view sought, const std::function<void(RuleContext&)>& rule);
  // Gives the reason, in whole sentences, why the running rule adds no finding. AddFinding gives its own.
  void Reject(std::string reason) { rejection_ = std::move(reason); }

  // Returns a copy to draw a saving from.
  Ledger ledger() const { return ledger_; }
  // Keeps the finding and what was drawn from `after`, if that is at least `min_share` of the period. A trade-off
  // claims no time, so what was drawn for it, if anything, only decides whether it is worth listing.
  bool AddFinding(const Ledger& after, double min_share, Finding finding);
  // Does the same for time that is spread over many host calls, each of which the profiler slows. Without an unprofiled
  // step, the saving is limited to HostSavingCap, and the rest counts as the profiler's overhead.
  bool AddCappedFinding(const Ledger& after, double min_share, Finding finding);
  void AddFindingWithoutSaving(Finding finding);
  bool HasFinding(std::string_view subject) const;
  void AddNote(Note note) { run_.AddNote(trace_, std::move(note)); }

  // Returns the period without the profiler's overhead, if that is known.
  Nanos period() const { return period_; }
  // Returns that period, less the overhead that capped findings assume.
  Nanos likely_period() const { return period_ - assumed_overhead_; }
  // Returns the time that has been drawn from `after`.
  Nanos Saving(const Ledger& after) const { return ledger_.left().total() - after.left().total(); }
  // Returns a time with its share of the period, such as "1.20 ms (9.7%)".
  std::string TimeAndShare(Nanos time) const;
  std::string StepName() const { return DescribeStep(rank, summary.stage); }
  bool has_prompts() const { return HasPrompts(summary.stage); }
  // Returns a sentence to append to a finding about kernels if the step is bound by the CPU, or else an empty string.
  std::string HostBoundCaveat() const;

  // The stage must run that kernel.
  const kernels::KernelRow& KernelNamed(std::string_view name) const { return *kernels_.at(name); }
  // Sets the finding's action and change from the remedy in setup.toml. Returns false if the engine has none.
  bool SetRemedy(engines::RemedyKind kind, Finding& finding) const;
  engines::RemedyKind GemmRemedy() const;

 private:
  RunAnalysis& run_;
  std::size_t trace_;
  Ledger ledger_;
  Nanos period_;
  Nanos assumed_overhead_ = 0;
  std::string rejection_;
  Nanos largest_rejected_ = 0;  // The largest saving that the running rule offered in vain.
  std::map<std::string_view, const kernels::KernelRow*> kernels_;
};

// Returns the most that a capped finding saves: the GPU's own time in a step, so that the step is at best halved.
inline Nanos HostSavingCap(const steps::StageSummary& stage) { return stage.budget.busy() - stage.budget.wait; }
bool IsCapped(const RunAnalysis& run, const Finding& finding);

// Each file runs its own rules in order, and ApplyRules runs these in order.
void FindStraggler(RuleContext& stage);          // rank_rules.cc
void ApplyHostRules(RuleContext& stage);         // host_rules.cc
void FindCostlyCollectives(RuleContext& stage);  // rank_rules.cc
void ApplyKernelRules(RuleContext& stage);       // kernel_rules.cc
void ApplyFloorRules(RuleContext& stage);        // floor_rules.cc

// Runs every rule on one stage. Returns the stage's period without the profiler's overhead.
Nanos ApplyRules(RunAnalysis& run, std::size_t trace, const steps::StageSummary& summary);

// Adds notes that say what the shown traces leave unknown, and how to capture it.
void AddNotes(RunAnalysis& run);

}  // namespace stepscope::triage
