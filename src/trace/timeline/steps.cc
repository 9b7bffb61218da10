#include "trace/timeline/steps.h"

#include <algorithm>

#include "trace/model/intervals.h"
#include "trace/timeline/device_steps.h"
#include "trace/timeline/host_steps.h"

namespace stepscope::timeline {
namespace {

// A pass that the recording cut still has a third of a step's attention kernels.
constexpr int kPartOfAttention = 3;
// Where there is no attention to go by. Sampling and preparation take fewer.
constexpr std::size_t kFewestEventsOfPass = 100;

struct Launches {
  std::vector<Row> inside;
  std::vector<Row> after;  // Up to the next step.
};

// Whether launches outside every step are a forward pass that nothing marks, rather than sampling or preparation.
bool IsUnmarkedPass(const Timeline& timeline, const std::vector<Row>& outside, const std::vector<Row>& inside) {
  const auto count = [&](const std::vector<Row>& events, catalog::Category category) {
    return std::count_if(events.begin(), events.end(),
                         [&](Row e) { return timeline.KernelOf(e).category == category; });
  };
  const auto attention = count(inside, catalog::Category::kAttention);
  if (attention > 0) return count(outside, catalog::Category::kAttention) * kPartOfAttention > attention;
  return outside.size() > std::max<std::size_t>(inside.size(), kFewestEventsOfPass);
}

// Both are in order, and so is the result.
void MergeInto(std::vector<Row>& events, const std::vector<Row>& more) {
  const auto added = events.insert(events.end(), more.begin(), more.end());
  std::inplace_merge(events.begin(), added, events.end());
}

void AddStep(Timeline& timeline, const HostStep& host, std::vector<Row> events) {
  if (events.empty() && !timeline.trace->gpu.empty()) return;
  Step step{.load = host.load, .host_start = host.start, .host_end = host.end, .events = std::move(events)};
  model::Coverage busy;
  for (const Row row : step.events) {
    timeline.work[row].step = static_cast<Row>(timeline.steps.size());
    busy.Add(timeline.trace->gpu[row].start, timeline.trace->gpu[row].end());
  }
  if (!step.events.empty()) {
    step.start = timeline.trace->gpu[step.events.front()].start;
    step.end = busy.until();
    step.busy = busy.total();
  }
  timeline.steps.push_back(std::move(step));
}

void FillUnknownStages(Timeline& timeline, std::optional<Stage> hint) {
  if (timeline.step_source == StepSource::kMarkers) return;
  const bool by_graph = timeline.engine != nullptr && timeline.engine->trace.whole_graph_is_decode;
  const std::vector<bool> whole = by_graph ? WholeModelReplays(timeline) : std::vector<bool>();
  const auto in_whole_graph = [&](Row e) { return timeline.work[e].in_graph && whole[timeline.trace->gpu[e].call]; };
  for (Step& step : timeline.steps) {
    if (step.load.stage != Stage::kOther) continue;
    const bool replays = by_graph && std::any_of(step.events.begin(), step.events.end(), in_whole_graph);
    step.load.stage = replays ? Stage::kDecode : hint.value_or(Stage::kOther);
  }
}

}  // namespace

void FindSteps(Timeline& timeline, std::vector<HostStep> hosts, const std::vector<Nanos>& times,
               std::optional<Stage> hint) {
  if (hosts.empty()) hosts = FindDeviceSteps(timeline, times);
  if (hosts.empty()) hosts.push_back({kBeforeRecording + 1, kBeforeRecording + 1, INT64_MAX});

  std::vector<Row> before;
  std::vector<Launches> launches(hosts.size());
  auto later = hosts.begin();
  for (Row row = 0; row < times.size(); ++row) {
    if (times[row] == kBeforeRecording) continue;
    const auto opened = [&](const HostStep& host) { return host.opens <= times[row]; };
    // Most events are of the same step as the one before.
    if ((later != hosts.end() && opened(*later)) || (later != hosts.begin() && !opened(later[-1]))) {
      later = std::partition_point(hosts.begin(), hosts.end(), opened);
    }
    if (later == hosts.begin()) {
      before.push_back(row);
    } else {
      Launches& own = launches[later - hosts.begin() - 1];
      (times[row] <= std::prev(later)->end ? own.inside : own.after).push_back(row);
    }
  }

  // Where replays tell the steps, an eager pass among them is a step too. Beside markers it is one that the recording
  // cut, and stays out of all steps.
  const bool by_replay = timeline.step_source == StepSource::kGraphLaunches;
  const auto add_eager = [&](const std::vector<Row>& events) {
    if (by_replay) AddStep(timeline, {0, times[events.front()], times[events.back()]}, events);
  };
  if (IsUnmarkedPass(timeline, before, launches.front().inside)) {
    add_eager(before);
  } else {
    MergeInto(launches.front().inside, before);
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    auto& [inside, after] = launches[i];
    const bool apart = (by_replay || i + 1 == hosts.size()) && IsUnmarkedPass(timeline, after, inside);
    if (!apart) MergeInto(inside, after);
    AddStep(timeline, hosts[i], std::move(inside));
    if (apart) add_eager(after);
  }
  if (!timeline.has_steps() && !timeline.steps.empty()) {
    Step& whole = timeline.steps.front();
    whole.host_start = whole.events.empty() ? 0 : times[whole.events.front()];
    whole.host_end = whole.events.empty() ? 0 : times[whole.events.back()];
  }
  FillUnknownStages(timeline, hint);
}

}  // namespace stepscope::timeline
