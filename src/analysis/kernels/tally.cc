#include "analysis/kernels/tally.h"

#include <algorithm>

#include "trace/timeline/host_time.h"

namespace stepscope::kernels {
namespace {

// Finds the windows in which at least two streams of a device are busy. Events must come in order of start, so that an
// event is concurrent from its start until the latest end seen on any other stream.
struct ConcurrencyTracker {
  model::Row latest_stream = model::kNoRow;
  Nanos latest_end = INT64_MIN;
  Nanos latest_other_end = INT64_MIN;  // The latest end on any stream but `latest_stream`.
  std::vector<timeline::Window> windows;

  void Add(const model::GpuEvent& event) {
    const Nanos others_until = event.stream == latest_stream ? latest_other_end : latest_end;
    const Nanos start = windows.empty() ? event.start : std::max(event.start, windows.back().end);
    if (const Nanos end = std::min(event.end(), others_until); end > start) windows.push_back({0, start, end});
    if (event.stream != latest_stream) latest_other_end = std::max(latest_other_end, std::min(latest_end, event.end()));
    if (event.end() > latest_end) latest_stream = event.stream;
    latest_end = std::max(latest_end, event.end());
  }
};

// Measures how much of an event's own time is hidden, which means that another stream of its device is busy too.
class HiddenTimeFinder {
 public:
  explicit HiddenTimeFinder(const model::Trace& trace) {
    std::map<std::int64_t, std::size_t> numbers;
    device_of_stream_.reserve(trace.streams.size());
    for (const model::Stream& stream : trace.streams) {
      device_of_stream_.push_back(numbers.try_emplace(stream.device, numbers.size()).first->second);
    }
    std::vector<ConcurrencyTracker> trackers(numbers.size());
    if (trace.streams.size() > numbers.size()) {
      for (const model::GpuEvent& event : trace.gpu) trackers[device_of_stream_[event.stream]].Add(event);
    }
    devices_.reserve(trackers.size());
    for (ConcurrencyTracker& tracker : trackers) devices_.emplace_back(std::move(tracker.windows), 0);
  }

  // Events must come in order of start.
  Nanos Measure(const model::GpuEvent& event, Nanos own) {
    auto& [shared, next] = devices_[device_of_stream_[event.stream]];
    const std::vector<timeline::Window>& windows = shared.windows();
    while (next < windows.size() && windows[next].end <= event.start) ++next;
    if (next == windows.size() || windows[next].start >= event.end()) return 0;
    return shared.Within(event.end() - own, event.end());
  }

 private:
  // Each device has its concurrent windows, and the index of the first one that has not yet ended.
  std::vector<std::pair<timeline::WindowSet, std::size_t>> devices_;
  std::vector<std::size_t> device_of_stream_;
};

void AddToCoverage(const timeline::Timeline& timeline, const timeline::Work& work, const model::GpuEvent& event,
                   SourceCoverage& sourcing) {
  const bool sourced = timeline.sources[work.source].has_site();
  const timeline::Attribution how = sourced ? work.attribution : timeline::Attribution::kNone;
  sourcing.sourced[static_cast<std::size_t>(how)] += work.own;
  if (!sourced && work.in_graph) sourcing.unsourced_in_graphs += work.own;
  if (!sourced && event.call == model::kNoRow) sourcing.unsourced_without_launch += work.own;
}

}  // namespace

TraceTally TallyEvents(const timeline::Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  TraceTally tally;
  tally.by_stream.resize(timeline.trace->streams.size());
  tally.by_source.resize(timeline.sources.size());
  std::vector<StageTally*> stage_of_step;
  stage_of_step.reserve(timeline.steps.size());
  for (const timeline::Step& step : timeline.steps) stage_of_step.push_back(&tally.stages[step.load.stage]);

  HiddenTimeFinder hidden_time(*timeline.trace);
  for (model::Row row = 0; row < gpu.size(); ++row) {
    const model::GpuEvent& event = gpu[row];
    const timeline::Work& work = timeline.work[row];
    tally.busy.Add(event.start, event.end());
    const Nanos own = work.own;
    tally.total += event.duration;
    tally.by_source[work.source] += own;
    AddToCoverage(timeline, work, event, tally.sourcing);

    StageTally& stage = work.step == model::kNoRow ? tally.outside_steps : *stage_of_step[work.step];
    stage.busy.Add(event.start, event.end());
    if (stage.kernels.empty()) stage.kernels.resize(timeline.kernels.size());
    KernelTally& kernel = stage.kernels[work.kernel];
    kernel.launches.push_back(row);
    kernel.own += own;
    if (own >= kLongLaunch) kernel.long_own += own;
    kernel.same_stream += event.duration - own;

    UseTally& use = kernel.by_source[work.source];
    const llm::Role role = timeline.roles[row];
    if (use.launches++ == 0) use.number = stage.uses++;
    use.role = use.launches == 1 || use.role == role ? role : llm::Role::kNone;
    use.total += event.duration;
    use.own += own;

    RoleUse& in_role = kernel.by_role[static_cast<std::size_t>(role)];
    in_role = {role, in_role.launches + 1, in_role.total + event.duration, in_role.own + own};
    if (role != llm::Role::kNone) tally.sourcing.with_role += own;

    const Nanos hidden = hidden_time.Measure(event, own);
    kernel.hidden += hidden;
    if (hidden > kernel.most_hidden_time) {
      kernel.most_hidden = row;
      kernel.most_hidden_time = hidden;
    }
    tally.by_stream[event.stream].push_back(row);
  }
  return tally;
}

}  // namespace stepscope::kernels
