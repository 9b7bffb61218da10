#include "analysis/steps/lateness.h"

#include <algorithm>
#include <numeric>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/engines/frame_rules.h"
#include "trace/timeline/named_spans.h"
#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {
namespace {

using model::Row;
using timeline::Gap;
using timeline::Timeline;

// This is the gap between two kernels of a replayed graph on an H200.
constexpr Nanos kGapInGraph = 400;
// Launching one kernel from Python takes less than this, even under the profiler.
constexpr Nanos kMinStall = kMillisecond;
// Warm-up shows as a few stalls that make most of a step's late time. A slow host makes many short gaps.
constexpr std::ptrdiff_t kFewStalls = 10;
constexpr double kWarmUpStallShare = 0.5;
// Below this share of the period, finding out what the host ran is not worth a pass over its frames.
constexpr double kMinLateShare = 0.01;

using Gaps = std::vector<const Gap*>;

// Returns the first and last event of the step's forward pass, or of the whole step if it has no matrix work.
std::pair<Row, Row> ForwardPass(const Timeline& timeline, const timeline::Step& step) {
  const auto computes = [&](Row event) { return IsMatrixWork(timeline.KernelOf(event).category); };
  const auto last = std::find_if(step.events.rbegin(), step.events.rend(), computes);
  if (last == step.events.rend()) return {step.events.front(), step.events.back()};
  const auto is_model_work = [&](Row event) {
    const timeline::Work& work = timeline.work[event];
    return computes(event) || work.in_graph || Contains(timeline.sources[work.source].module, "/");
  };
  return {*std::ranges::find_if(step.events, is_model_work), *last};
}

bool IsMostlyStalls(const std::array<Gaps, 2>& zones) {
  std::vector<Nanos> times;
  for (const Gaps& gaps : zones) {
    for (const Gap* gap : gaps) times.push_back(gap->late);
  }
  const auto few = times.begin() + std::min(kFewStalls, std::ssize(times));
  std::partial_sort(times.begin(), few, times.end(), std::greater());
  return !times.empty() && times.front() >= kMinStall &&
         Share(std::accumulate(times.begin(), few, Nanos{0}), std::accumulate(times.begin(), times.end(), Nanos{0})) >
             kWarmUpStallShare;
}

class LatenessFinder {
 public:
  explicit LatenessFinder(const Timeline& timeline) : timeline_(timeline), gpu_(timeline.trace->gpu) {}

  std::vector<Lateness> Find() {
    std::vector<Lateness> stages;
    std::vector<timeline::StagePeriod> periods;
    std::vector<Gaps> gaps;  // For each zone of each stage.
    for (const auto& [stage, steps] : StepsByStage(timeline_)) {
      Lateness& late = stages.emplace_back(Lateness{stage});
      std::array<Gaps, 2> own = Measure(periods.emplace_back(PeriodOf(timeline_, steps)), late);
      const bool alone = steps == std::vector<Row>{0} && (timeline_.steps.size() > 1 || !timeline_.has_steps());
      late.may_be_warm_up = timeline_.steps[steps.back()].warms_up || (alone && IsMostlyStalls(own));
      for (const Zone zone : kZones) {
        const bool matters = Share(late[zone].idle.late(), periods.back().period) >= kMinLateShare;
        gaps.push_back(matters ? std::move(own[static_cast<std::size_t>(zone)]) : Gaps());
      }
    }
    std::vector<std::vector<timeline::Window>> windows(gaps.size());
    for (std::size_t set = 0; set < gaps.size(); ++set) {
      for (const Gap* gap : gaps[set]) windows[set].push_back(LateWindow(timeline_, *gap));
    }
    std::vector<std::vector<timeline::HostTime>> sites = HostTimeInEach(timeline_, windows);
    for (std::size_t set = 0; set < gaps.size(); ++set) {
      Lateness& late = stages[set / kZones.size()];
      LateZone& zone = late.zones[set % kZones.size()];
      zone.causes = FindCauses(timeline_, gaps[set], std::move(sites[set]));
      ScaleCausesToStep(windows[set], periods[set / kZones.size()], zone);
      if (zone.input > 0)
        late.input_wait = timeline::Location(timeline::FindName(*timeline_.trace, engines::Frames().input_waits));
    }
    return stages;
  }

 private:
  timeline::WindowSet FindSpans(const Pattern& pattern) const {
    if (gpu_.empty()) return timeline::WindowSet({});
    return timeline::WindowSet(timeline::SpansMatching(*timeline_.trace, pattern, {MainThread(timeline_), true}));
  }

  bool IsWithinAGraph(const Gap& gap) const {
    return timeline_.work[gap.next].in_graph && gap.next > 0 && gpu_[gap.next - 1].call == gpu_[gap.next].call;
  }

  // A late host also asks for the results, but finds them ready. The host's and device's clocks differ a little, so a
  // wait that seems to end just before the gap counts too.
  bool WasBlockedUntil(const Gap& gap) const {
    if (gap.sync == model::kNoRow) return false;
    const model::Call& wait = timeline_.trace->calls[timeline_.syncs[gap.sync].call];
    const Nanos before_gap = timeline_.StartOf(gap) - wait.start - timeline_.clock_skew;
    return before_gap > 0 && before_gap <= 2 * wait.duration;
  }

  // Fills in everything but the causes. Returns each zone's gaps in which the host was late.
  std::array<Gaps, 2> Measure(const timeline::StagePeriod& period, Lateness& late) const {
    std::array<Gaps, 2> gaps;
    std::size_t follows = 0, ahead = 0, awaits = 0, compiled = 0;
    for (const Row number : period.typical) {
      const timeline::Step& step = timeline_.steps[number];
      if (step.events.empty()) continue;
      const auto [first, last] = ForwardPass(timeline_, step);
      // In a piecewise graph, the model's Python code gathers all pieces' inputs before the first piece.
      const Row from = step.replay == timeline::Replay::kPieces ? first : first + 1;
      const bool has_work = step.preceding_gap == timeline::PrecedingGap::kHasRequests;
      // A short gap before the step may be a wait for requests, which no change to the engine would shorten.
      for (const Gap& gap : GapsIn(timeline_, has_work ? step.period_start : step.start, step.end)) {
        const auto at =
            static_cast<std::size_t>(from <= gap.next && gap.next <= last ? Zone::kForward : Zone::kBetween);
        LateZone& zone = late.zones[at];
        zone.idle += timeline_.IdleOf(gap);
        if (gap.has_late_launch() || !IsWithinAGraph(gap)) {
          zone.slow_launches += std::max<Nanos>(0, timeline_.IdleOf(gap).launch - kGapInGraph);
        }
        if (gap.late >= kMinStall) zone.stalls += gap.late;
        if (gap.has_late_launch()) gaps[at].push_back(&gap);
        awaits += has_work && timeline_.StartOf(gap) == step.period_start && WasBlockedUntil(gap);
      }
      follows += has_work;
      if (gpu_[first].call == model::kNoRow || gpu_[last].call == model::kNoRow) continue;
      const Nanos begun = timeline_.trace->calls[gpu_[first].call].start,
                  ended = timeline_.trace->calls[gpu_[last].call].end();
      ahead += has_work && begun + timeline_.clock_skew < step.period_start;
      compiled += 2 * compiled_.Within(begun, ended) > ended - begun;
    }
    const auto in_most_steps = [&](std::size_t count) { return 2 * count > period.typical.size(); };
    late.follows_work = in_most_steps(follows);
    late.launches_ahead = in_most_steps(ahead);
    late.awaits_results = in_most_steps(awaits);
    late.compiled = in_most_steps(compiled);
    for (LateZone& zone : late.zones) {
      for (Nanos* time : {&zone.idle.host, &zone.idle.sync, &zone.idle.launch, &zone.idle.unrecorded,
                          &zone.slow_launches, &zone.stalls}) {
        *time = period.PerStep(*time);
      }
    }
    return gaps;
  }

  void ScaleCausesToStep(const std::vector<timeline::Window>& windows, const timeline::StagePeriod& period,
                         LateZone& zone) const {
    for (const timeline::Window& window : windows) {
      zone.guards += guards_.Within(window.start, window.end);
      zone.input += inputs_.Within(window.start, window.end);
    }
    zone.guards = period.PerStep(zone.guards);
    zone.input = period.PerStep(zone.input);
    for (timeline::HostTime& site : zone.causes.host) {
      site.self = period.PerStep(site.self);
      site.calls = std::max<std::int64_t>(1, site.calls / std::ssize(period.typical));
    }
    for (Wait& wait : zone.causes.waits) {
      wait.total = period.PerStep(wait.total);
      wait.blocked = period.PerStep(wait.blocked);
    }
  }

  const Timeline& timeline_;
  const std::vector<model::GpuEvent>& gpu_;
  const timeline::WindowSet guards_ = FindSpans(engines::Frames().guard_checks);
  const timeline::WindowSet inputs_ = FindSpans(engines::Frames().input_waits);
  const timeline::WindowSet compiled_ = FindSpans(engines::Frames().compiled_regions);
};

}  // namespace

std::vector<Lateness> FindLateness(const Timeline& timeline) { return LatenessFinder(timeline).Find(); }

}  // namespace stepscope::steps
