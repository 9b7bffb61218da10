#include "analysis/steps/idle.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "base/core/statistics.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {
namespace {

using model::Row;
using timeline::Gap;
using timeline::Timeline;

constexpr std::size_t kMostCauses = 50;
// Warm-up shows as a few stalls that make most of a step's host time. A slow host makes many short gaps.
constexpr std::ptrdiff_t kFewStalls = 10;
constexpr double kWarmUpStallShare = 0.5;

std::vector<timeline::Window> HostWindows(const Timeline& timeline, const std::vector<const Gap*>& gaps) {
  std::vector<timeline::Window> windows;
  for (const Gap* gap : gaps) {
    if (gap->idle.host > 0) windows.push_back(HostWindow(timeline, *gap));
  }
  return windows;
}

// `host` is what ran in the gaps' host windows.
IdleCauses FindCauses(const Timeline& timeline, const std::vector<const Gap*>& gaps,
                      std::vector<timeline::HostTime> host) {
  const model::Trace& trace = *timeline.trace;
  std::map<std::array<std::string_view, 3>, Wait> waits;
  for (const Gap* gap : gaps) {
    if (gap->idle.sync == 0) continue;
    const timeline::Source& source = timeline.sources[timeline.call_sources[gap->sync_call]];
    Wait& wait = waits[{trace[trace.calls[gap->sync_call].name], source.outer_operator, source.location}];
    ++wait.count;
    wait.total += gap->idle.sync;
  }
  IdleCauses causes{std::move(host)};
  for (const auto& [key, wait] : waits) {
    causes.waits.push_back({std::string(key[0]), std::string(key[1]), std::string(key[2]), wait.count, wait.total});
  }
  std::stable_sort(causes.waits.begin(), causes.waits.end(), [](auto& a, auto& b) { return a.total > b.total; });
  causes.host.resize(std::min(causes.host.size(), kMostCauses));
  causes.waits.resize(std::min(causes.waits.size(), kMostCauses));
  return causes;
}

// From the step's first attention or matrix product to its last.
std::pair<Nanos, Nanos> ForwardPass(const Timeline& timeline, const timeline::Step& step) {
  const auto computes = [&](Row event) { return IsMatrixWork(timeline.KernelOf(event).category); };
  const auto first = std::find_if(step.events.begin(), step.events.end(), computes);
  if (first == step.events.end()) return {step.start, step.end};
  const auto last = std::find_if(step.events.rbegin(), step.events.rend(), computes);
  return {timeline.trace->gpu[*first].start, timeline.trace->gpu[*last].start};
}

// The host's part of the few gaps in which it was longest.
Nanos LongestStalls(std::vector<const Gap*> gaps) {
  const auto few = gaps.begin() + std::min(kFewStalls, std::ssize(gaps));
  std::partial_sort(gaps.begin(), few, gaps.end(), [](auto* a, auto* b) { return a->idle.host > b->idle.host; });
  return std::accumulate(gaps.begin(), few, Nanos{0}, [](Nanos sum, const Gap* gap) { return sum + gap->idle.host; });
}

// All but its causes. Puts the gaps that have any in `gaps`.
StageIdle ExplainStage(const Timeline& timeline, const timeline::StageSteps& stage, std::vector<const Gap*>& gaps) {
  auto uncounted = timeline.gaps.begin();  // Steps may overlap on the device, and a gap counts once.
  std::vector<Nanos> host, sync, launch, unrecorded, in_forward;
  for (const Row row : stage.steps) {
    const timeline::Step& step = timeline.steps[row];
    if (step.events.empty()) continue;
    const bool in_flight =
        row > 0 && stage.stage == timeline::Stage::kDecode && timeline.steps[row - 1].load.stage == stage.stage;
    const auto [forward_start, forward_end] = ForwardPass(timeline, step);
    timeline::Idle idle;
    in_forward.push_back(0);
    auto gap = std::partition_point(uncounted, timeline.gaps.end(), [&](auto& g) { return g.end() < step.start; });
    for (; gap != timeline.gaps.end() && gap->end() <= step.end; ++gap) {
      if (gap->start < step.start && !in_flight) continue;
      uncounted = gap + 1;
      if (gap->has_culprit()) gaps.push_back(&*gap);
      idle += gap->idle;
      if (gap->start >= forward_start && gap->start < forward_end) in_forward.back() += gap->idle.host;
    }
    host.push_back(idle.host);
    sync.push_back(idle.sync);
    launch.push_back(idle.launch);
    unrecorded.push_back(idle.unrecorded);
  }
  const bool first_alone = stage.steps == std::vector<Row>{0} && timeline.steps.size() > 1;
  return {stage.stage,
          {Median(host), Median(sync), Median(launch), Median(unrecorded)},
          Median(in_forward),
          first_alone && Share(LongestStalls(gaps), Median(host)) > kWarmUpStallShare};
}

}  // namespace

IdleTime ExplainIdleTime(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  IdleTime result{.has_stacks = trace.has_stacks()};
  std::vector<std::vector<const Gap*>> gaps(1);  // Of the whole trace, then of each stage.
  for (const Gap& gap : timeline.gaps) {
    result.total += gap.idle;
    if (gap.has_culprit()) gaps.front().push_back(&gap);
  }
  // Whatever began before the last gap has ended by then.
  for (Row row = timeline.gaps.empty() ? 0 : timeline.gaps.back().next; row < trace.gpu.size(); ++row) {
    result.extent = std::max(result.extent, trace.gpu[row].end() - trace.gpu.front().start);
  }
  result.has_launches = std::ranges::any_of(trace.gpu, [](const auto& event) { return event.call != model::kNoRow; });
  for (const timeline::Step& step : timeline.steps) result.between_steps += step.idle_before;
  for (const timeline::StageSteps& stage : StepsByStage(timeline)) {
    result.stages.push_back(ExplainStage(timeline, stage, gaps.emplace_back()));
  }

  std::vector<std::vector<timeline::Window>> windows;
  windows.reserve(gaps.size());
  for (const std::vector<const Gap*>& own : gaps) windows.push_back(HostWindows(timeline, own));
  std::vector<std::vector<timeline::HostTime>> host = HostTimeInEach(timeline, windows);
  for (std::size_t set = 0; set < gaps.size(); ++set) {
    (set == 0 ? result.causes : result.stages[set - 1].causes) = FindCauses(timeline, gaps[set], std::move(host[set]));
  }
  return result;
}

}  // namespace stepscope::steps
