#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"
#include "knowledge/engines/frame_rules.h"

namespace stepscope::triage {
namespace {

using engines::RemedyKind;
using steps::Zone;

// Of the period. Less than this is within what the profiler itself adds, unless one cause accounts for it.
constexpr double kLeastIdleShare = 0.05, kLeastNamedShare = 0.02;
// A function is named as a cause only with this share of its zone's late time, and if one call of it takes this long.
constexpr double kLeastCauseShare = 1.0 / 3;
// A function that takes less of the period is ordinary host work, which a switch of the engine may hide.
constexpr double kLeastDominantShare = 0.1;
constexpr Nanos kShortestSlowCall = 50 * kMicrosecond;
constexpr double kOneStepFactor = 4;
constexpr std::size_t kMostSitesNamed = 3;

bool OverlapIs(const StageCase& stage, bool on) {
  return stage.rank.setup.Is(EnumName(RemedyKind::kOverlapScheduling), on);
}

// Adds the host's largest sites to the evidence.
void NameSites(const StageCase& stage, const std::vector<Zone>& zones, Finding& finding) {
  std::map<std::string_view, Nanos> times;
  for (const Zone zone : zones) {
    for (const timeline::HostTime& site : stage.lateness[zone].causes.host) times[site.location] += site.self;
  }
  std::vector<std::pair<std::string_view, Nanos>> sites(times.begin(), times.end());
  std::ranges::stable_sort(sites, std::greater(), [](const auto& site) { return site.second; });
  sites.resize(std::min(sites.size(), kMostSitesNamed));
  std::vector<std::string> parts;
  for (const auto& [location, time] : sites) {
    parts.push_back(fmt::format("{} ({})", location, FormatDuration(time)));
    finding.rows.emplace_back(location);
  }
  if (!parts.empty()) finding.evidence += fmt::format(" Meanwhile it ran {}.", Join(parts, ", "));
}

std::string DescribeWait(const steps::Wait& wait) {
  return fmt::format("{}{}{}", wait.call, wait.operator_name.empty() ? "" : fmt::format(" ({})", wait.operator_name),
                     wait.location.empty() ? "" : " in " + wait.location);
}

std::string RowOf(const steps::Wait& wait) { return wait.location.empty() ? wait.call : wait.location; }

bool IsSlowFunction(const timeline::HostTime& site, const steps::LateZone& zone) {
  const engines::FrameRules& frames = engines::Frames();
  return Share(site.self, zone.idle.late()) >= kLeastCauseShare && site.self >= site.calls * kShortestSlowCall &&
         !frames.launch_code.FoundIn(site.location) && !frames.input_waits.FoundIn(site.location) &&
         !frames.rank_waits.FoundIn(site.location);
}

// A host that is a step ahead does its work between two passes while the GPU is busy, so for no longer than that.
void HideBetweenPasses(const StageCase& stage, Ledger& ledger) {
  ledger.DrawLate(Zone::kBetween, stage.summary.budget.busy());
  if (ledger.Late(Zone::kBetween) == 0) ledger.DrawLaunch(stage.lateness[Zone::kBetween].slow_launches);
}

// One step may be a one-off, and the first of a recording starts on an idle GPU.
double Least(const StageCase& stage, double share) { return stage.tables.steps == 1 ? kOneStepFactor * share : share; }

RemedyKind MoreWork(const StageCase& stage) {
  return stage.has_prompts() ? RemedyKind::kLargerPrefills : RemedyKind::kLargerBatches;
}

void OfferSlowFunctions(StageCase& stage, double least_share) {
  for (const Zone zone : steps::kZones) {
    for (const timeline::HostTime& site : stage.lateness[zone].causes.host) {
      if (!IsSlowFunction(site, stage.lateness[zone]) || stage.HasFinding(site.location)) continue;
      Ledger ledger = stage.ledger();
      ledger.DrawLate(zone, ledger.WithoutProfiler(site.self));
      stage.Offer(ledger, least_share,
                  {.kind = Kind::kHost,
                   .title = fmt::format("The GPU waits for one function of the host in {}", stage.Unit()),
                   .evidence = fmt::format("For {} of {} the GPU has no work while the host runs {}.{}",
                                           stage.Describe(site.self), stage.Unit(), site.location,
                                           stage.tables.steps == 1 ? " This is one step, so it may be a one-off." : ""),
                   .action = fmt::format("Speed up {}, or move it off the thread that launches.", site.location),
                   .rows = {site.location},
                   .subject = site.location,
                   .of_host_time = true});
    }
  }
}

// Nothing where the pass is replayed as far as it can be.
std::optional<RemedyKind> GraphRemedy(const StageCase& stage) {
  const bool prompts = stage.has_prompts();
  if (stage.summary.replay == timeline::Replay::kWhole) return std::nullopt;
  if (stage.rank.vendor == "intel") return MoreWork(stage);  // The engines' graphs are CUDA's or HIP's.
  // A prompt's attention is not captured.
  if (stage.summary.replay == timeline::Replay::kPieces)
    return prompts ? std::nullopt : std::optional(RemedyKind::kFullGraphs);
  if (stage.rank.engine == nullptr && stage.lateness.compiled) return RemedyKind::kCompiledGraphs;
  const RemedyKind turn_on = prompts ? RemedyKind::kPrefillGraphs : RemedyKind::kDecodeGraphs;
  const Setup& setup = stage.rank.setup;
  // Prefill and mixed steps have one switch.
  const bool is_on = stage.summary.any_replayed || setup.Is(EnumName(turn_on), true);
  if (!is_on && !setup.was_asked_for.contains(EnumName(turn_on))) return turn_on;
  return prompts ? RemedyKind::kLargerPrefillGraphs : RemedyKind::kLargerDecodeGraphs;
}

}  // namespace

void FindCostlyRanges(StageCase& stage) {
  for (const steps::RangeVerdict& verdict : stage.rank.ranges.verdicts) {
    const auto idle = verdict.idle_per_step.find(stage.summary.stage);
    if (idle == verdict.idle_per_step.end()) continue;
    Ledger ledger = stage.ledger();
    ledger.DrawLate(idle->second);
    stage.Offer(ledger, 0,
                {.kind = Kind::kRange,
                 .title = verdict.rule->title,
                 .evidence = fmt::format("{}: {} in {}, {} of the recording. The GPU waits in them for {} of {}.",
                                         Join(verdict.rule->ranges, ", "), FormatDuration(verdict.host),
                                         FormatCount(verdict.count, "range"), FormatShare(verdict.share),
                                         stage.Describe(idle->second), stage.Unit()),
                 .action = verdict.rule->action,
                 .rows = verdict.rule->ranges,
                 .subject = verdict.rule->title});
  }
}

void FindGuardTime(StageCase& stage) {
  Ledger ledger = stage.ledger();
  Nanos guards = 0;
  for (const Zone zone : steps::kZones) {
    ledger.DrawLate(zone, ledger.WithoutProfiler(stage.lateness[zone].guards));
    guards += stage.lateness[zone].guards;
  }
  Finding finding{
      .kind = Kind::kGuards,
      .title = fmt::format("torch.compile checks its guards while the GPU waits in {}", stage.Unit()),
      .evidence = fmt::format("The GPU idles for {} during TorchDynamo Cache Lookup.", stage.Describe(guards)),
      .subject = "guards",
      .of_host_time = true};
  stage.Prescribe(RemedyKind::kSkipGuards, finding);
  stage.Offer(ledger, kLeastNamedShare, std::move(finding));
}

void FindSlowFunctions(StageCase& stage) { OfferSlowFunctions(stage, kLeastDominantShare); }
void FindLesserFunctions(StageCase& stage) { OfferSlowFunctions(stage, Least(stage, kLeastNamedShare)); }

// Working a step ahead hides all that the host does between two forward passes, not only its wait for the results.
void FindSerialScheduling(StageCase& stage) {
  if (!OverlapIs(stage, false) || !stage.lateness.follows_work) return;
  const steps::LateZone& zone = stage.lateness[Zone::kBetween];
  Ledger ledger = stage.ledger();
  HideBetweenPasses(stage, ledger);
  const steps::Wait* wait = zone.causes.waits.empty() ? nullptr : &zone.causes.waits.front();
  Finding finding{.kind = wait != nullptr ? Kind::kSync : Kind::kHost,
                  .title = fmt::format("The GPU idles while the host prepares {}", stage.Unit()),
                  .evidence = fmt::format("Overlap scheduling is off: the host waits for a step's results{}, and only "
                                          "then schedules and prepares the next. The GPU has no work for {} of {}.",
                                          wait != nullptr ? ", in " + DescribeWait(*wait) : "",
                                          stage.Describe(zone.idle.late() + zone.slow_launches), stage.Unit()),
                  .subject = "overlap",
                  .of_host_time = true};
  if (wait != nullptr) finding.rows = {RowOf(*wait)};
  if (stage.Prescribe(RemedyKind::kOverlapScheduling, finding))
    stage.Offer(ledger, kLeastNamedShare, std::move(finding));
}

void FindInputWait(StageCase& stage) {
  const Nanos wait = stage.lateness[Zone::kBetween].input;
  Ledger ledger = stage.ledger();
  ledger.DrawLate(Zone::kBetween, ledger.WithoutProfiler(wait));
  stage.Offer(
      ledger, kLeastNamedShare,
      {.kind = Kind::kInput,
       .title = "The GPU waits for input between steps",
       .evidence = fmt::format("For {} of {} the thread that launches is waiting in {}.", stage.Describe(wait),
                               stage.Unit(), stage.lateness.input_wait),
       .action =
           stage.rank.engine == nullptr
               ? "Have the next input ready in advance: give the loader more workers (num_workers, prefetch_factor, "
                 "pin_memory), or do less in it."
               : "The scheduler that feeds this thread is late. Give it a core of its own, and profile it with py-spy.",
       .rows = {stage.lateness.input_wait},
       .subject = "input",
       .of_host_time = true});
}

// Once the queue has drained, the GPU waits for all that the host does until it is ahead again. Without the wait the
// host would be ahead by as long as it was blocked.
void FindSynchronisations(StageCase& stage) {
  for (const Zone which : steps::kZones) {
    const steps::LateZone& zone = stage.lateness[which];
    if (zone.causes.waits.empty()) continue;
    const steps::Wait& wait = zone.causes.waits.front();
    Ledger ledger = stage.ledger();
    if (Share(wait.total, zone.idle.sync) < kLeastCauseShare || ledger.Late(which) == 0) continue;
    ledger.DrawLate(which, wait.blocked);
    if (wait.blocked >= zone.idle.late() + zone.slow_launches && ledger.Late(which) == 0)
      ledger.DrawLaunch(zone.slow_launches);
    const char* action =
        Contains(wait.call, "Free")
            ? "Keep device memory allocated between steps: freeing it waits for all queued work."
        : Contains(wait.operator_name, "aten::to") || Contains(wait.operator_name, "copy_")
            ? "Copy through pinned memory with non_blocking=True, and read a result only after the next work is queued."
            : "Keep the value on the GPU, or copy it to pinned memory without blocking and read it after the next work "
              "is queued.";
    stage.Offer(ledger, kLeastNamedShare,
                {.kind = Kind::kSync,
                 .title = fmt::format("A synchronisation drains the GPU in {}", stage.Unit()),
                 .evidence = fmt::format("The host blocks in {}, so no work is queued when the GPU finishes. It idles "
                                         "for {} until the host is ahead again.",
                                         DescribeWait(wait), stage.Describe(std::min(wait.blocked, zone.idle.late()))),
                 .action = action,
                 .rows = {RowOf(wait)},
                 .subject = wait.call + wait.location,
                 .of_host_time = true});
  }
}

void FindLaunchOverhead(StageCase& stage) {
  const auto rules_out = [](const steps::RangeVerdict& verdict) { return verdict.rule->rules_out_graphs; };
  const std::optional<RemedyKind> remedy = GraphRemedy(stage);
  const steps::LateZone& forward = stage.lateness[Zone::kForward];
  if (!remedy || std::ranges::any_of(stage.rank.ranges.verdicts, rules_out)) return;
  const bool pieces = remedy == RemedyKind::kFullGraphs;
  Ledger ledger = stage.ledger();
  // A few long stalls are not the cost of launching, though a graph would remove them too.
  const Nanos launching = std::min(ledger.Late(Zone::kForward),
                                   ledger.WithoutProfiler(forward.idle.late() - (pieces ? 0 : forward.stalls)));
  if (Share(launching + forward.slow_launches, stage.period()) < kLeastIdleShare || !stage.rank.idle.has_launches)
    return;
  const bool host_bound = Share(launching, stage.period()) >= kLeastIdleShare;
  ledger.DrawLate(Zone::kForward);
  ledger.DrawLaunch(forward.slow_launches);
  // With a pass launched at once, a host that does not wait for results gets ahead of the GPU, on every rank.
  if (host_bound && stage.lateness.follows_work && !stage.lateness.awaits_results && !OverlapIs(stage, false)) {
    ledger.DrawLate(Zone::kBetween);
    ledger.DrawLaunch(stage.lateness[Zone::kBetween].slow_launches);
  }
  const std::optional<ranks::Result>& ranks = stage.run().ranks;
  if (host_bound && ranks && (!ranks->straggler || ranks->straggler->cause == ranks::Cause::kHost)) ledger.DrawWait();
  Finding finding{
      .kind = Kind::kHost,
      .title = fmt::format("The GPU waits for the host's launches in {}", stage.Unit()),
      .evidence = fmt::format("{} Within it the host is late for {} of {}, and launch latency adds {}.",
                              pieces ? "The forward pass is replayed in pieces, with a launch for each."
                              : stage.lateness.compiled ? "The forward pass is compiled, but runs without a graph."
                                                        : "The forward pass is launched kernel by kernel.",
                              stage.Describe(forward.idle.late()), stage.Unit(), FormatDuration(forward.slow_launches)),
      .subject = std::string(EnumName(*remedy)),
      .of_host_time = true};
  stage.Prescribe(*remedy, finding);
  stage.Offer(ledger, kLeastIdleShare, std::move(finding));
}

void FindOtherHostTime(StageCase& stage) {
  Ledger ledger = stage.ledger();
  std::vector<Zone> zones;
  Nanos late = 0;
  for (const Zone zone : steps::kZones) {
    if (Share(ledger.Late(zone), stage.period()) < kLeastNamedShare) continue;
    zones.push_back(zone);
    late += ledger.Late(zone);
    ledger.DrawLate(zone);
  }
  const char* where = zones.size() != 1            ? ""
                      : zones[0] == Zone::kForward ? " within the forward pass"
                                                   : " between forward passes";
  Finding finding{.kind = Kind::kHost,
                  .title = fmt::format("The GPU waits for the host for {} of {}",
                                       FormatShare(Share(late, stage.period())), stage.Unit()),
                  .evidence = fmt::format("For {} of {} the host had not yet made the next launch{}.",
                                          FormatDuration(late), FormatDuration(stage.period()), where),
                  .subject = "host",
                  .of_host_time = true};
  NameSites(stage, zones, finding);
  if (stage.tables.steps == 1) finding.evidence += " This is one step, so it may be a one-off.";
  if (stage.rank.idle.has_stacks) {
    stage.Prescribe(MoreWork(stage), finding);
    finding.action = "No one function accounts for it. " + finding.action;
  } else {
    finding.action = "The cause is not known without Python stacks. " + HowToGetStacks(stage.rank);
  }
  stage.Offer(ledger, Least(stage, kLeastIdleShare), std::move(finding));
}

}  // namespace stepscope::triage
