#include "analysis/steps/idle.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {
namespace {

using model::Row;
using timeline::Gap;
using timeline::Timeline;

constexpr std::size_t kMaxCauses = 50;

std::vector<timeline::Window> HostWindows(const Timeline& timeline, const std::vector<const Gap*>& gaps) {
  std::vector<timeline::Window> windows;
  for (const Gap* gap : gaps) {
    const timeline::Window window = HostWindow(timeline, *gap);
    const model::Thread& thread = timeline.trace->threads[window.thread];
    if (window.end > window.start && !(thread.frames.empty() && thread.operators.empty())) windows.push_back(window);
  }
  return windows;
}

}  // namespace

IdleCauses FindCauses(const Timeline& timeline, const std::vector<const Gap*>& gaps,
                      std::vector<timeline::HostTime> host) {
  const model::Trace& trace = *timeline.trace;
  std::map<std::array<std::string_view, 3>, Wait> waits;
  for (const Gap* gap : gaps) {
    if (gap->sync == model::kNoRow) continue;
    const timeline::Sync& sync = timeline.syncs[gap->sync];
    const timeline::Source& source = timeline.sources[timeline.SourceOfCall(sync.call)];
    Wait& wait = waits[{trace[trace.calls[sync.call].name], source.outer_operator, source.location}];
    ++wait.count;
    wait.total += sync.time;
    wait.blocked += trace.calls[sync.call].duration;
  }
  IdleCauses causes{std::move(host)};
  for (const auto& [key, wait] : waits) {
    causes.waits.push_back(
        {std::string(key[0]), std::string(key[1]), std::string(key[2]), wait.count, wait.total, wait.blocked});
  }
  std::ranges::stable_sort(causes.waits, std::greater(), &Wait::total);
  causes.host.resize(std::min(causes.host.size(), kMaxCauses));
  causes.waits.resize(std::min(causes.waits.size(), kMaxCauses));
  return causes;
}

IdleTime ExplainIdleTime(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  IdleTime result{.has_stacks = trace.has_stacks()};
  std::vector<std::vector<const Gap*>> gaps(1);  // The gaps of the whole trace, then of each stage.
  const Nanos serving_start = timeline.start_up.serving_start;
  for (const Gap& gap : GapsIn(timeline, serving_start, INT64_MAX)) {
    result.total += timeline.IdleOf(gap);
    if (gap.has_late_launch()) gaps.front().push_back(&gap);
  }
  // Every event before the last gap has ended by then, so only later events can set the extent.
  for (Row row = timeline.gaps.empty() ? 0 : timeline.gaps.back().next; row < trace.gpu.size(); ++row) {
    result.extent = std::max(result.extent, trace.gpu[row].end() - std::max(serving_start, trace.gpu.front().start));
  }
  result.has_calls = !trace.calls.empty();
  result.has_launches = std::ranges::any_of(trace.gpu, [](const auto& event) { return event.call != model::kNoRow; });
  for (const timeline::Step& step : timeline.steps) {
    if (step.start > serving_start) result.between_steps += step.idle_before;
  }
  for (const timeline::StageSteps& stage : StepsByStage(timeline)) {
    StageIdle& own = result.stages.emplace_back(StageIdle{stage.stage});
    gaps.emplace_back();
    // Steps may overlap on the device, but a gap must count only once. Warm-up counts if the stage has nothing else.
    Nanos counted = timeline.steps[stage.steps.back()].warms_up ? INT64_MIN : serving_start;
    for (const Row row : stage.steps) {
      const timeline::Step& step = timeline.steps[row];
      for (const Gap& gap : GapsIn(timeline, std::max(counted, step.period_start), step.end)) {
        own.total += timeline.IdleOf(gap);
        if (gap.has_late_launch()) gaps.back().push_back(&gap);
      }
      counted = std::max(counted, step.end);
    }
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
