#include "analysis/triage/rules.h"

#include <fmt/core.h>

#include <stdexcept>

namespace stepscope::triage {
namespace {

// An earlier rule has the first claim on time that two could explain, so particular causes stand before general ones.
constexpr Rule kHostRules[] = {FindCostlyRanges,     FindGuardTime,       FindSlowFunctions,
                               FindSerialScheduling, FindInputWait,       FindSynchronisations,
                               FindLaunchOverhead,   FindLesserFunctions, FindOtherHostTime};
constexpr Rule kDeviceRules[] = {FindCostlyCollectives, FindSlowLayers,   FindChains,    FindLargeCopies,
                                 FindOldKernels,        FindSlowGemms,    FindSlowRoles, FindUnquantisedModules,
                                 FindCacheReads,        FindStepNearFloor};
// With more of a step than this spent waiting for the host, faster kernels mostly lengthen the wait.
constexpr double kHostBoundShare = 0.25;

template <typename Entry>
const Entry& RequireStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const Entry* entry = FindStage(entries, stage);
  if (entry == nullptr) throw std::logic_error("an analysis lacks a stage that has steps");
  return *entry;
}

}  // namespace

StageCase::StageCase(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage)
    : identity(run.traces[trace].first),
      rank(run.traces[trace].second),
      tables(RequireStage(rank.tables.stages, stage.stage)),
      summary(stage),
      lateness(RequireStage(rank.lateness, stage.stage)),
      run_(run),
      trace_(trace),
      ledger_(stage.budget, tables, lateness) {
  if (stage.unprofiled) ledger_.DrawProfilerCost(stage.period - *stage.unprofiled);
  period_ = ledger_.left().total();
  for (const kernels::KernelRow& kernel : tables.kernels) kernels_.emplace(kernel.name, &kernel);
}

bool StageCase::Offer(const Ledger& after, double least_share, Finding finding) {
  finding.saving = Saving(after);
  if (finding.saving <= 0 || Share(finding.saving, period_) < least_share) return false;
  const std::vector<steps::BudgetPart> left = after.left().AllParts();
  for (std::size_t i = 0; const auto& [name, time] : ledger_.left().AllParts()) {
    if (const Nanos drawn = time - left[i++].time; drawn > 0) finding.drawn.push_back({name, drawn});
  }
  finding.unconfirmed = finding.of_host_time && !summary.unprofiled;
  if (finding.unconfirmed) {
    finding.evidence +=
        fmt::format(" {} slows the host, so this is unconfirmed: pass --benchmark with an unprofiled result.",
                    rank.idle.has_stacks ? "Stack recording" : "The profiler");
  } else if (finding.of_host_time && period_ < summary.period) {
    finding.evidence += " The saving leaves out what the profiler added.";
  }
  State(std::move(finding));
  ledger_ = after;
  return true;
}

void StageCase::State(Finding finding) {
  finding.stage = summary.stage;
  finding.trace = trace_;
  run_.findings.push_back(std::move(finding));
}

bool StageCase::HasFinding(std::string_view subject) const {
  return std::ranges::any_of(run_.findings, [&](const Finding& finding) {
    return finding.trace == trace_ && finding.stage == summary.stage && finding.subject == subject;
  });
}

std::string StageCase::Describe(Nanos time) const {
  return fmt::format("{} ({})", FormatDuration(time), FormatShare(std::min(1.0, Share(time, summary.period))));
}

std::string StageCase::Unit() const { return DescribeStep(rank, summary.stage); }

std::string StageCase::HostBoundCaveat() const {
  const Nanos late = ledger_.WithoutProfiler(summary.budget.idle.late());
  return Share(late, period_) > kHostBoundShare
             ? " The step waits for its host, so this shows in full only once that is mended."
             : "";
}

engines::RemedyKind StageCase::GemmRemedy() const {
  return rank.vendor == "amd" ? engines::RemedyKind::kAmdGemmKernels : engines::RemedyKind::kGemmKernels;
}

const kernels::KernelRow* StageCase::KernelNamed(std::string_view name) const {
  const auto found = kernels_.find(name);
  return found == kernels_.end() ? nullptr : found->second;
}

bool StageCase::Prescribe(engines::RemedyKind kind, Finding& finding) const {
  const engines::Remedy* remedy = engines::FindRemedy(rank.engine, kind);
  if (remedy == nullptr) return false;
  finding.action = remedy->text;
  finding.change = remedy->change;
  std::vector<std::string>& flags = finding.change.flags;
  const auto size = std::ranges::find(flags, "{size}");
  const std::optional<std::int64_t> known = summary.largest_size;
  if (size != flags.end() && known) *size = std::to_string(*known);
  if (size != flags.end() && !known) flags.erase(size - 1, size + 1);
  return true;
}

std::vector<Nanos> ApplyRules(RunAnalysis& run, std::size_t trace) {
  std::vector<Nanos> periods;
  for (const steps::StageSummary& summary : run.traces[trace].second.steps.stages) {
    StageCase stage(run, trace, summary);
    periods.push_back(stage.period());
    FindStraggler(stage);
    for (const Rule rule : kHostRules) {
      if (!stage.lateness.may_be_warm_up || rule == FindCostlyRanges) rule(stage);
    }
    for (const Rule rule : kDeviceRules) rule(stage);
  }
  return periods;
}

}  // namespace stepscope::triage
