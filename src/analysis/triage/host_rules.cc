#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"
#include "knowledge/engines/frame_rules.h"
#include "knowledge/engines/trace_traits.h"

// These rules explain time in which the GPU is idle because the host has not yet launched its next kernel.
namespace stepscope::triage {
namespace {

using engines::RemedyKind;
using steps::Zone;

// Idle time is reported if it is kMinIdleShare of the period, because the profiler's own overhead can explain less.
// kMinNamedShare is enough if one cause accounts for it.
constexpr double kMinIdleShare = 0.05, kMinNamedShare = 0.02;
// A function is named as a cause only if it has this share of its zone's late time, and one call takes
// kMinSlowCall.
constexpr double kMinCauseShare = 1.0 / 3;
// A function with less than this share of the period is ordinary host work, which an engine flag may hide.
constexpr double kMinDominantShare = 0.1;
constexpr Nanos kMinSlowCall = 50 * kMicrosecond;
constexpr double kOneStepFactor = 4;
constexpr const char* kOneStepCaveat = " Only one such step was recorded, so this may be a one-off.";
constexpr std::size_t kMaxSitesNamed = 3;

bool OverlapIs(const RuleContext& stage, bool on) {
  return stage.rank.setup.Is(EnumName(RemedyKind::kOverlapScheduling), on);
}

// Adds the host's most expensive source locations to the evidence. Their times are parts of the late time that is
// left, which excludes earlier findings and the profiler's overhead.
void AddHostSites(const RuleContext& stage, const std::vector<Zone>& zones, Finding& finding) {
  std::map<std::string_view, Nanos> times;
  for (const Zone zone : zones) {
    Nanos named = 0, claimed = 0;
    for (const timeline::HostTime& site : stage.lateness[zone].causes.host)
      (stage.HasFinding(site.location) ? claimed : named) += site.self;
    const Nanos traced = std::max(named, stage.lateness[zone].idle.late() - claimed);
    const double left = std::min(1.0, Share(stage.ledger().Late(zone), traced));
    for (const timeline::HostTime& site : stage.lateness[zone].causes.host) {
      if (!stage.HasFinding(site.location)) times[site.location] += Scaled(site.self, left);
    }
  }
  std::vector<std::pair<std::string_view, Nanos>> sites(times.begin(), times.end());
  std::ranges::stable_sort(sites, std::greater(), [](const auto& site) { return site.second; });
  sites.resize(std::min(sites.size(), kMaxSitesNamed));
  std::vector<std::string> parts;
  for (const auto& [location, time] : sites) {
    parts.push_back(fmt::format("{} ({})", location, FormatDuration(time)));
    finding.rows.emplace_back(location);
  }
  if (!parts.empty()) finding.evidence += fmt::format(" In that time it ran {}.", Join(parts, ", "));
}

std::string DescribeWait(const steps::Wait& wait) {
  return fmt::format("{}{}{}", wait.call, wait.operator_name.empty() ? "" : fmt::format(" ({})", wait.operator_name),
                     wait.location.empty() ? "" : " in " + wait.location);
}

std::string RowOf(const steps::Wait& wait) { return wait.location.empty() ? wait.call : wait.location; }

bool IsSlowFunction(const timeline::HostTime& site, const steps::LateZone& zone) {
  const engines::FrameRules& frames = engines::Frames();
  return Share(site.self, zone.idle.late()) >= kMinCauseShare && site.self >= site.calls * kMinSlowCall &&
         !frames.launch_code.FoundIn(site.location) && !frames.input_waits.FoundIn(site.location) &&
         !frames.rank_waits.FoundIn(site.location);
}

// Thresholds are higher for a single step: it may be a one-off, and a recording's first step starts on an idle GPU.
double MinShare(const RuleContext& stage, double share) {
  return stage.tables.steps == 1 ? kOneStepFactor * share : share;
}

RemedyKind LargerStepRemedy(const RuleContext& stage) {
  return stage.has_prompts() ? RemedyKind::kLargerPrefills : RemedyKind::kLargerBatches;
}

void FindSlowFunctions(RuleContext& stage, double min_share) {
  for (const Zone zone : steps::kZones) {
    for (const timeline::HostTime& site : stage.lateness[zone].causes.host) {
      if (!IsSlowFunction(site, stage.lateness[zone]) || stage.HasFinding(site.location)) continue;
      Ledger ledger = stage.ledger();
      ledger.DrawLate(zone, ledger.WithoutProfiler(site.self));
      stage.AddFinding(
          ledger, min_share,
          {.kind = Kind::kHost,
           .title = fmt::format("The GPU waits for one slow CPU function in {}", stage.StepName()),
           .evidence =
               fmt::format("The GPU is idle for {} of {} while the CPU runs {}.{}", stage.TimeAndShare(site.self),
                           stage.StepName(), site.location, stage.tables.steps == 1 ? kOneStepCaveat : ""),
           .action = fmt::format("Speed up {}, or move it off the thread that launches kernels.", site.location),
           .rows = {site.location},
           .subject = site.location,
           .of_host_time = true});
    }
  }
}

// Returns nothing if the forward pass already uses graphs as far as it can.
std::optional<RemedyKind> GraphRemedy(const RuleContext& stage) {
  const bool prompts = stage.has_prompts();
  if (stage.summary.replay == timeline::Replay::kWhole) return std::nullopt;
  if (stage.rank.vendor == "intel") return LargerStepRemedy(stage);  // The engines have graphs only for CUDA and HIP.
  // Attention over prompts cannot be captured, so piecewise graphs are the best that prefill can have.
  if (stage.summary.replay == timeline::Replay::kPieces)
    return prompts ? std::nullopt : std::optional(RemedyKind::kFullGraphs);
  if (stage.rank.engine == nullptr && stage.lateness.compiled) return RemedyKind::kCompiledGraphs;
  const RemedyKind turn_on = prompts ? RemedyKind::kPrefillGraphs : RemedyKind::kDecodeGraphs;
  const Setup& setup = stage.rank.setup;
  // One setting controls the graphs of both prefill and mixed steps.
  const bool is_on = stage.summary.any_replayed || setup.Is(EnumName(turn_on), true);
  if (!is_on && !setup.requested.contains(EnumName(turn_on))) return turn_on;
  return prompts ? RemedyKind::kLargerPrefillGraphs : RemedyKind::kLargerDecodeGraphs;
}

void FindCostlyRanges(RuleContext& stage) {
  for (const steps::RangeRuleMatch& match : stage.rank.ranges.rule_matches) {
    const auto idle = match.idle_per_step.find(stage.summary.stage);
    if (idle == match.idle_per_step.end()) continue;
    Ledger ledger = stage.ledger();
    ledger.DrawLate(idle->second);
    stage.AddFinding(ledger, 0,
                     {.kind = Kind::kRange,
                      .title = match.rule->title,
                      .evidence = fmt::format(
                          "{} took {} in {}, which is {} of the recording. The GPU is idle inside them for {} of {}.",
                          Join(match.rule->ranges, ", "), FormatDuration(match.host), FormatCount(match.count, "range"),
                          FormatShare(match.share), stage.TimeAndShare(idle->second), stage.StepName()),
                      .action = match.rule->action,
                      .rows = match.rule->ranges,
                      .subject = match.rule->title});
  }
}

void FindGuardTime(RuleContext& stage) {
  Ledger ledger = stage.ledger();
  Nanos guards = 0;
  for (const Zone zone : steps::kZones) {
    ledger.DrawLate(zone, ledger.WithoutProfiler(stage.lateness[zone].guards));
    guards += stage.lateness[zone].guards;
  }
  Finding finding{
      .kind = Kind::kGuards,
      .title = fmt::format("The GPU idles while torch.compile checks its guards in {}", stage.StepName()),
      .evidence = fmt::format("The GPU is idle for {} during TorchDynamo Cache Lookup.", stage.TimeAndShare(guards)),
      .subject = "guards",
      .of_host_time = true};
  stage.SetRemedy(RemedyKind::kSkipGuards, finding);
  stage.AddFinding(ledger, kMinNamedShare, std::move(finding));
}

// Overlap scheduling hides everything that the host does between two forward passes, not only its wait for results. It
// does that work while the GPU is busy, so it cannot hide more than the GPU's busy time.
void FindSerialScheduling(RuleContext& stage) {
  if (!OverlapIs(stage, false)) return stage.Reject("Overlap scheduling is not known to be off.");
  if (!stage.lateness.follows_work) return stage.Reject("The engine may have had no requests between these steps.");
  const steps::LateZone& zone = stage.lateness[Zone::kBetween];
  Ledger ledger = stage.ledger();
  ledger.DrawLate(Zone::kBetween, stage.summary.budget.busy());
  if (ledger.Late(Zone::kBetween) == 0) ledger.DrawLaunch(zone.slow_launches);
  const steps::Wait* wait = zone.causes.waits.empty() ? nullptr : &zone.causes.waits.front();
  Finding finding{
      .kind = wait != nullptr ? Kind::kSync : Kind::kHost,
      .title = fmt::format("The GPU idles while the CPU prepares {}", stage.StepName()),
      .evidence = fmt::format("Overlap (async) scheduling is off, so the CPU waits for a step's results{} "
                              "before it schedules and prepares the next step. The GPU is idle for {} of {}.",
                              wait != nullptr ? " in " + DescribeWait(*wait) : "",
                              stage.TimeAndShare(zone.idle.late() + zone.slow_launches), stage.StepName()),
      .subject = "overlap",
      .of_host_time = true};
  if (wait != nullptr) finding.rows = {RowOf(*wait)};
  if (stage.SetRemedy(RemedyKind::kOverlapScheduling, finding))
    stage.AddFinding(ledger, kMinNamedShare, std::move(finding));
}

void FindInputWait(RuleContext& stage) {
  const Nanos wait = stage.lateness[Zone::kBetween].input;
  Ledger ledger = stage.ledger();
  ledger.DrawLate(Zone::kBetween, ledger.WithoutProfiler(wait));
  stage.AddFinding(
      ledger, kMinNamedShare,
      {.kind = Kind::kInput,
       .title = "The GPU waits for input between steps",
       .evidence = fmt::format("For {} of {}, the thread that launches kernels is waiting in {}.",
                               stage.TimeAndShare(wait), stage.StepName(), stage.lateness.input_wait),
       .action =
           stage.rank.engine == nullptr
               ? "Prepare the next input in advance: raise the loader's num_workers or prefetch_factor, set "
                 "pin_memory, or do less work in it."
               : "The scheduler is late in sending work to this thread. Give it its own CPU core, and profile it with "
                 "py-spy.",
       .rows = {stage.lateness.input_wait},
       .subject = "input",
       .of_host_time = true});
}

// Once the GPU's queue is empty, the GPU waits for everything that the host does until the host is ahead again. Without
// the synchronisation, the host would have been ahead by as long as it was blocked.
void FindSynchronisations(RuleContext& stage) {
  for (const Zone which : steps::kZones) {
    const steps::LateZone& zone = stage.lateness[which];
    if (zone.causes.waits.empty()) continue;
    const steps::Wait& wait = zone.causes.waits.front();
    Ledger ledger = stage.ledger();
    if (Share(wait.total, zone.idle.sync) < kMinCauseShare || ledger.Late(which) == 0) continue;
    ledger.DrawLate(which, wait.blocked);
    if (wait.blocked >= zone.idle.late() + zone.slow_launches && ledger.Late(which) == 0)
      ledger.DrawLaunch(zone.slow_launches);
    const char* action =
        Contains(wait.call, "Free")
            ? "Keep device memory allocated between steps, because freeing it waits for all queued work."
        : Contains(wait.operator_name, "aten::to") || Contains(wait.operator_name, "copy_")
            ? "Copy through pinned memory with non_blocking=True, and read a result only after the next work is queued."
            : "Keep the value on the GPU, or copy it to pinned memory without blocking and read it after the next work "
              "is queued.";
    stage.AddFinding(
        ledger, kMinNamedShare,
        {.kind = Kind::kSync,
         .title = fmt::format("A CPU-GPU synchronisation leaves the GPU idle in {}", stage.StepName()),
         .evidence = fmt::format("The CPU blocks in {}, so nothing is queued when the GPU finishes its work. "
                                 "The GPU is then idle for {} until the CPU gets ahead again.",
                                 DescribeWait(wait), stage.TimeAndShare(std::min(wait.blocked, zone.idle.late()))),
         .action = action,
         .rows = {RowOf(wait)},
         .subject = wait.call + wait.location,
         .of_host_time = true});
  }
}

void FindLaunchOverhead(RuleContext& stage) {
  const auto rules_out = [](const steps::RangeRuleMatch& match) { return match.rule->rules_out_graphs; };
  const std::optional<RemedyKind> remedy = GraphRemedy(stage);
  const steps::LateZone& forward = stage.lateness[Zone::kForward];
  if (!remedy) return stage.Reject("The forward pass already uses graphs as far as it can.");
  if (std::ranges::any_of(stage.rank.ranges.rule_matches, rules_out))
    return stage.Reject("The engine's ranges show work that a graph cannot hold.");
  if (!stage.rank.idle.has_launches) return stage.Reject("The trace has no launches.");
  const bool pieces = remedy == RemedyKind::kFullGraphs;
  Ledger ledger = stage.ledger();
  // A few long stalls are not launch overhead, although a graph would remove them too.
  const Nanos launching = std::min(ledger.Late(Zone::kForward),
                                   ledger.WithoutProfiler(forward.idle.late() - (pieces ? 0 : forward.stalls)));
  if (Share(launching + forward.slow_launches, stage.period()) < kMinIdleShare) {
    return stage.Reject(fmt::format("Launching leaves the GPU idle for {}, and the threshold is {}.",
                                    stage.TimeAndShare(launching + forward.slow_launches), FormatShare(kMinIdleShare)));
  }
  const bool host_bound = Share(launching, stage.period()) >= kMinIdleShare;
  ledger.DrawLate(Zone::kForward);
  ledger.DrawLaunch(forward.slow_launches);
  // If the pass is launched at once, a host that does not wait for results gets ahead of the GPU, on every rank.
  if (host_bound && stage.lateness.follows_work && !stage.lateness.awaits_results && !OverlapIs(stage, false)) {
    ledger.DrawLate(Zone::kBetween);
    ledger.DrawLaunch(stage.lateness[Zone::kBetween].slow_launches);
  }
  const std::optional<ranks::Result>& ranks = stage.compared_ranks;
  if (host_bound && ranks && (!ranks->straggler || ranks->straggler->cause == ranks::Cause::kHost)) ledger.DrawWait();
  Finding finding{
      .kind = Kind::kHost,
      .title = fmt::format("The CPU launches kernels too slowly to keep the GPU busy in {}", stage.StepName()),
      .evidence =
          fmt::format("{} During it, the GPU waits for the CPU for {} of {}, and launch latency adds {}.",
                      pieces ? "The forward pass runs as piecewise graphs, with a launch for each piece."
                      : stage.lateness.compiled ? "The forward pass is compiled, but runs without a graph."
                                                : "The forward pass is launched kernel by kernel, without a graph.",
                      stage.TimeAndShare(forward.idle.late()), stage.StepName(), FormatDuration(forward.slow_launches)),
      .subject = std::string(EnumName(*remedy)),
      .of_host_time = true};
  stage.SetRemedy(*remedy, finding);
  stage.AddCappedFinding(ledger, kMinIdleShare, std::move(finding));
}

void FindOtherHostTime(RuleContext& stage) {
  Ledger ledger = stage.ledger();
  std::vector<Zone> zones;
  Nanos late = 0;
  for (const Zone zone : steps::kZones) {
    if (Share(ledger.Late(zone), stage.period()) < kMinNamedShare) continue;
    zones.push_back(zone);
    late += ledger.Late(zone);
    ledger.DrawLate(zone);
  }
  const char* where = zones.size() != 1            ? ""
                      : zones[0] == Zone::kForward ? " within the forward pass"
                                                   : " between forward passes";
  Finding finding{
      .kind = Kind::kHost,
      .title = fmt::format("The GPU waits for the CPU for {} of {}", FormatShare(Share(late, stage.period())),
                           stage.StepName()),
      .evidence = fmt::format("The GPU is idle for {} of {}{}, because the CPU has not yet launched the next kernel.",
                              FormatDuration(late), FormatDuration(stage.period()), where),
      .subject = "host",
      .of_host_time = true};
  AddHostSites(stage, zones, finding);
  if (stage.tables.steps == 1) finding.evidence += kOneStepCaveat;
  if (stage.rank.idle.has_stacks) {
    stage.SetRemedy(LargerStepRemedy(stage), finding);
    finding.action = "No single function accounts for this. " + finding.action;
  } else {
    finding.action = "The cause is not known without Python stacks. " + HowToGetStacks(stage.rank);
  }
  // The profiler does not make a long stall much longer.
  Nanos stalls = 0;
  for (const Zone zone : zones) stalls += stage.lateness[zone].stalls;
  if (2 * stalls > late && !stage.rank.idle.has_stacks) {
    stage.AddFinding(ledger, MinShare(stage, kMinIdleShare), std::move(finding));
  } else {
    stage.AddCappedFinding(ledger, MinShare(stage, kMinIdleShare), std::move(finding));
  }
}

}  // namespace

void ApplyHostRules(RuleContext& stage) {
  stage.Apply(Kind::kRange, "idle time in an engine's named ranges", FindCostlyRanges);
  if (stage.lateness.may_be_warm_up) {
    return stage.Apply(Kind::kHost, "time in which the GPU waits for the CPU", [](RuleContext& context) {
      context.Reject(fmt::format("There is {}, but it is mostly a few stalls at the start, which may be warm-up.",
                                 context.TimeAndShare(context.summary.budget.idle.late())));
    });
  }
  stage.Apply(Kind::kGuards, "idle time in torch.compile's guards", FindGuardTime);
  stage.Apply(Kind::kHost, "one slow CPU function that dominates the step",
              [](RuleContext& context) { FindSlowFunctions(context, kMinDominantShare); });
  stage.Apply(Kind::kSync, "idle time that overlap scheduling would hide", FindSerialScheduling);
  stage.Apply(Kind::kInput, "waits for input between steps", FindInputWait);
  stage.Apply(Kind::kSync, "blocking calls that leave the GPU idle", FindSynchronisations);
  stage.Apply(Kind::kHost, "launch overhead that graphs would remove", FindLaunchOverhead);
  stage.Apply(Kind::kHost, "other slow CPU functions",
              [](RuleContext& context) { FindSlowFunctions(context, MinShare(context, kMinNamedShare)); });
  stage.Apply(Kind::kHost, "other time in which the GPU waits for the CPU", FindOtherHostTime);
}

}  // namespace stepscope::triage
