#include "analysis/triage/rules.h"

#include <fmt/core.h>

#include <stdexcept>

namespace stepscope::triage {
namespace {

// If a step waits for the CPU for more than this share of its period, faster kernels mostly make that wait longer.
constexpr double kHostBoundShare = 0.25;

template <typename Entry>
const Entry& RequireStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const Entry* entry = FindStage(entries, stage);
  if (entry == nullptr) throw std::logic_error("an analysis lacks a stage that has steps");
  return *entry;
}

}  // namespace

RuleContext::RuleContext(RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage)
    : server(run.ServerOf(trace)),
      compared_ranks(run.ServerAnalysisOf(trace).ranks),
      identity(run.traces[trace].first),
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

void RuleContext::Apply(Kind kind, std::string_view sought, const std::function<void(RuleContext&)>& rule) {
  const std::size_t before = run_.findings.size();
  rejection_ = "It found none in the time that earlier findings leave.";
  largest_rejected_ = 0;
  rule(*this);
  if (run_.findings.size() > before) return;
  run_.traces[trace_].second.decisions.push_back(
      {"finding", std::string(EnumName(kind)), "rejected",
       fmt::format("In {}, the rule looks for {}. {}", StepName(), sought, rejection_)});
}

bool RuleContext::AddFinding(const Ledger& after, double min_share, Finding finding) {
  const Nanos saving = Saving(after);
  if (saving > 0 ? Share(saving, period_) < min_share : !finding.trade_off) {
    if (saving > largest_rejected_) {
      largest_rejected_ = saving;
      Reject(fmt::format("The most that a change could save is {}, or {} of the period, and the threshold is {}.",
                         FormatDuration(saving), FormatShare(Share(saving, period_)), FormatShare(min_share)));
    }
    return false;
  }
  if (finding.trade_off) {
    AddFindingWithoutSaving(std::move(finding));
    return true;
  }
  finding.saving = saving;
  const std::vector<steps::BudgetPart> left = after.left().AllParts();
  for (std::size_t i = 0; const auto& [name, time] : ledger_.left().AllParts()) {
    if (const Nanos drawn = time - left[i++].time; drawn > 0) finding.drawn.push_back({name, drawn});
  }
  finding.unconfirmed = finding.of_host_time && !summary.unprofiled;
  if (finding.unconfirmed) {
    finding.evidence +=
        fmt::format(" {} slows the CPU, so this is unconfirmed until you pass the unprofiled --step-time.",
                    rank.idle.has_stacks ? "Recording stacks" : "The profiler");
  } else if (finding.of_host_time && period_ < summary.period) {
    finding.evidence += fmt::format(
        " Those times are from the trace. The saving excludes the profiler's overhead, which is {} of the step.",
        FormatDuration(summary.period - period_));
  }
  AddFindingWithoutSaving(std::move(finding));
  ledger_ = after;
  return true;
}

bool RuleContext::AddCappedFinding(const Ledger& after, double min_share, Finding finding) {
  if (!AddFinding(after, min_share, std::move(finding))) return false;
  Finding& added = run_.findings.back();
  const Nanos cap = HostSavingCap(summary);
  if (!added.unconfirmed || added.saving <= cap || cap <= 0) return true;
  Nanos rest = cap;
  for (NamedTime& part : added.drawn) rest -= part.time = Scaled(part.time, Share(cap, added.saving));
  std::ranges::max_element(added.drawn, {}, &NamedTime::time)->time += rest;
  assumed_overhead_ += added.saving - cap;
  added.saving = cap;
  added.evidence += " Until then, the saving is capped at the time in which the GPU works and does not wait.";
  return true;
}

void RuleContext::AddFindingWithoutSaving(Finding finding) {
  finding.stage = summary.stage;
  finding.trace = trace_;
  run_.findings.push_back(std::move(finding));
}

bool RuleContext::HasFinding(std::string_view subject) const {
  return std::ranges::any_of(run_.findings, [&](const Finding& finding) {
    return finding.trace == trace_ && finding.stage == summary.stage && finding.subject == subject;
  });
}

std::string RuleContext::TimeAndShare(Nanos time) const {
  return fmt::format("{} ({})", FormatDuration(time), FormatShare(std::min(1.0, Share(time, summary.period))));
}

std::string RuleContext::HostBoundCaveat() const {
  const Nanos late = ledger_.WithoutProfiler(summary.budget.idle.late());
  return Share(late, period_) > kHostBoundShare
             ? " The step is CPU-bound, so you will see the full saving only after that is fixed."
             : "";
}

engines::RemedyKind RuleContext::GemmRemedy() const {
  return rank.vendor == "amd" ? engines::RemedyKind::kAmdGemmKernels : engines::RemedyKind::kGemmKernels;
}

bool RuleContext::SetRemedy(engines::RemedyKind kind, Finding& finding) const {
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

Nanos ApplyRules(RunAnalysis& run, std::size_t trace, const steps::StageSummary& summary) {
  RuleContext stage(run, trace, summary);
  stage.Apply(Kind::kStraggler, "a rank that the others wait for", [](RuleContext& context) {
    if (!context.compared_ranks) context.Reject("That needs the traces of several ranks.");
    FindStraggler(context);
  });
  ApplyHostRules(stage);
  stage.Apply(Kind::kCommunication, "transfers that overlap no compute", [](RuleContext& context) {
    if (!context.compared_ranks) context.Reject("Telling transfer from waiting needs the traces of several ranks.");
    FindCostlyCollectives(context);
  });
  ApplyKernelRules(stage);
  ApplyFloorRules(stage);
  return stage.likely_period();
}

bool IsCapped(const RunAnalysis& run, const Finding& finding) {
  const steps::StageSummary* stage = FindStage(run.traces[finding.trace].second.steps.stages, finding.stage);
  return finding.unconfirmed && stage != nullptr && finding.saving == HostSavingCap(*stage);
}

}  // namespace stepscope::triage
