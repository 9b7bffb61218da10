#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/findings.h"
#include "base/core/text.h"

namespace stepscope::findings {
namespace {

// Less than this is within what the profiler itself adds.
constexpr double kLeastIdleShare = 0.05;
constexpr double kLeastSyncShare = 0.02;
// One site, or the forward pass, is named as the cause only if it has most of the host's time.
constexpr double kLeastCauseShare = 0.5;
// A stage with this much of its GPU time in graphs has them on already.
constexpr double kGraphsOnShare = 0.5;
constexpr std::size_t kMostSitesNamed = 3;

// The share of the stage's GPU time that is replayed.
double GraphShare(const StageFindings& stage) {
  Nanos in_graphs = 0;
  for (const steps::StepRow& step : stage.rank.steps.steps) {
    if (step.load.stage == stage.summary.stage) in_graphs += step.in_graphs;
  }
  return Share(in_graphs, stage.tables.total);
}

std::string TopHostSites(const StageFindings& stage) {
  std::vector<std::string> parts;
  for (const timeline::HostTime& site : stage.idle.causes.host) {
    if (parts.size() < kMostSitesNamed)
      parts.push_back(fmt::format("{} ({})", site.location, FormatDuration(stage.PerStep(site.self))));
  }
  return parts.empty() ? "" : fmt::format(" Meanwhile it ran {}.", Join(parts, ", "));
}

std::string GraphAction(const StageFindings& stage) {
  const engines::Advice& advice = stage.rank.advice();
  const bool prompts =
      stage.summary.stage == timeline::Stage::kPrefill || stage.summary.stage == timeline::Stage::kMixed;
  const std::string& own = prompts ? advice.prefill_graphs : advice.graphs;
  return !own.empty() ? own : "Launch fewer kernels: replay the step as a CUDA graph, or give each step more work.";
}

void AddHostFinding(StageFindings& stage, Nanos claimed, bool graphs_ruled_out) {
  const timeline::Idle& idle = stage.idle.per_step;
  const Nanos late = std::max<Nanos>(0, idle.host - claimed);
  if (!stage.IsWorth(late, kLeastIdleShare) || stage.idle.may_be_warm_up) return;

  const auto& sites = stage.idle.causes.host;
  const bool one_culprit =
      !sites.empty() && stage.rank.idle.has_stacks && Share(stage.PerStep(sites[0].self), idle.host) > kLeastCauseShare;
  const bool launch_bound =
      !one_culprit && !graphs_ruled_out && Share(stage.idle.host_in_forward, idle.host) > kLeastCauseShare;
  const bool graphs_would_help = launch_bound && GraphShare(stage) < kGraphsOnShare;
  Finding finding{.kind = "host", .saving = late};
  finding.title = fmt::format("The GPU waits for the host for {} of {}", FormatShare(Share(idle.host, stage.period())),
                              stage.Unit());
  finding.evidence = fmt::format("For {} of {} the host had not yet made the next launch.{}", FormatDuration(idle.host),
                                 FormatDuration(stage.period()), TopHostSites(stage));
  if (stage.tables.steps == 1 && !launch_bound) finding.evidence += " This is one step, so it may be a one-off.";
  if (stage.rank.idle.has_stacks) finding.evidence += " Stack recording slows the host, so confirm with stacks off.";

  if (one_culprit) {
    finding.action = fmt::format("Speed up {}, or move it off the thread that launches.", sites[0].location);
  } else if (graphs_would_help) {
    finding.action = GraphAction(stage);
  } else if (launch_bound) {
    finding.action =
        "The forward pass is replayed in pieces, and the host is slow between them. Give each step more "
        "tokens, or speed up the code named here.";
  } else {
    finding.action =
        "Most of it is outside the forward pass, where a graph does not help. " +
        (stage.rank.advice().overlap.empty() ? "Speed up the code named here, or overlap it with the GPU's work."
                                             : stage.rank.advice().overlap);
  }
  finding.subject = finding.action;
  stage.Add(std::move(finding));
}

void AddSyncFinding(StageFindings& stage, Nanos claimed) {
  const Nanos saving = stage.idle.per_step.sync - claimed;
  if (!stage.IsWorth(saving, kLeastSyncShare) || stage.idle.causes.waits.empty()) return;
  const steps::Wait& wait = stage.idle.causes.waits.front();
  const std::string caller = wait.location.empty() ? "" : " in " + wait.location;
  const std::string by = wait.operator_name.empty() ? "" : fmt::format(" ({})", wait.operator_name);
  // An engine waits on an event for the step's tokens. It needs them, so only working a step ahead avoids the gap.
  const bool for_results = Contains(wait.call, "EventSynchronize") && !stage.rank.advice().overlap.empty();
  stage.Add({.kind = "sync",
             .title = fmt::format("A synchronisation drains the GPU in {}", stage.Unit()),
             .evidence = fmt::format("The host blocks in {}{}{}, so no work is queued when the GPU finishes: it idles "
                                     "for {} of {}.",
                                     wait.call, by, caller, FormatDuration(stage.idle.per_step.sync),
                                     FormatDuration(stage.period())),
             .action = for_results ? stage.rank.advice().overlap
                                   : "Keep the value on the GPU, or copy it to pinned memory without blocking and read "
                                     "it after the next work is queued.",
             .saving = saving,
             .subject = wait.call + wait.location});
}

}  // namespace

void AddIdleFindings(StageFindings& stage, Nanos claimed) {
  // Rules are about the whole trace. They are filed under the stage that has most steps.
  const auto& stages = stage.rank.steps.stages;
  const bool main_stage = &*std::max_element(stages.begin(), stages.end(),
                                             [](auto& a, auto& b) { return a.steps < b.steps; }) == &stage.summary;
  bool graphs_ruled_out = false;
  for (const steps::RangeVerdict& verdict : stage.rank.ranges.verdicts) {
    const Nanos saving = verdict.idle / std::ssize(stage.rank.steps.steps);
    claimed += stage.PerStep(verdict.idle);
    graphs_ruled_out |= verdict.rule->rules_out_graphs;
    if (!main_stage) continue;
    stage.Add({.kind = "range",
               .title = verdict.rule->title,
               .evidence = fmt::format("{}: {} in {}, {} of the recording. The GPU waits for {} of that.",
                                       Join(verdict.rule->ranges, ", "), FormatDuration(verdict.host),
                                       FormatCount(verdict.count, "range"), FormatShare(verdict.share),
                                       FormatDuration(verdict.idle)),
               .action = verdict.rule->action,
               .saving = saving});
  }
  AddHostFinding(stage, claimed, graphs_ruled_out);
  AddSyncFinding(stage, std::max<Nanos>(0, claimed - stage.idle.per_step.host));
}

}  // namespace stepscope::findings
