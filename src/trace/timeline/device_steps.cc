#include "trace/timeline/device_steps.h"

#include <algorithm>
#include <map>

#include "base/core/statistics.h"

namespace stepscope::timeline {
namespace {

bool IsAttention(const Kernel& kernel) {
  return kernel.category == catalog::Category::kAttention || kernel.category == catalog::Category::kLinearAttention;
}

std::vector<HostStep> StepsFromReplays(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const std::vector<bool> whole = WholeModelReplays(timeline);
  // A draft model's graph is far smaller than that of the model which verifies it.
  std::uint32_t largest = 0;
  for (Row row = 0; row < whole.size(); ++row)
    largest = std::max(largest, whole[row] ? trace.calls[row].gpu_events : 0);
  std::vector<HostStep> steps;
  for (Row row = 0; row < whole.size(); ++row) {
    const model::Call& call = trace.calls[row];
    if (whole[row] && call.gpu_events * 2 > largest) steps.push_back({call.start, call.start, call.end()});
  }
  return steps;
}

// A step's period must hold several layers' worth of kernels, or the layers of one pass would be taken for steps.
std::size_t MostStepsPossible(const Timeline& timeline, const std::vector<std::vector<Nanos>>& launches) {
  std::size_t attention = 0;
  std::size_t any = 0;
  for (Row kernel = 0; kernel < launches.size(); ++kernel) {
    if (IsAttention(timeline.kernels[kernel])) attention = std::max(attention, launches[kernel].size());
    if (!timeline.kernels[kernel].is_transfer) any = std::max(any, launches[kernel].size());
  }
  return attention > 0 ? attention / 3 : any / 12;
}

// Kernels that run once a step, such as the embedding and the sampler's, all have the number of steps as their count.
std::vector<HostStep> StepsFromRepetition(const Timeline& timeline, const std::vector<Nanos>& launch_times) {
  std::vector<Row> order;
  for (Row row = 0; row < launch_times.size(); ++row) {
    if (launch_times[row] != kBeforeRecording) order.push_back(row);
  }
  std::stable_sort(order.begin(), order.end(), [&](Row a, Row b) { return launch_times[a] < launch_times[b]; });
  std::vector<std::vector<Nanos>> positions(timeline.kernels.size());
  for (std::size_t at = 0; at < order.size(); ++at) {
    positions[timeline.work[order[at]].kernel].push_back(static_cast<Nanos>(at));
  }

  const std::size_t most = MostStepsPossible(timeline, positions);
  std::map<std::size_t, std::vector<const std::vector<Nanos>*>> by_count;
  for (const std::vector<Nanos>& at : positions) {
    if (at.size() < 2 || at.size() > most) continue;
    std::vector<Nanos> periods;
    for (std::size_t i = 1; i < at.size(); ++i) periods.push_back(at[i] - at[i - 1]);
    const Nanos period = Median(periods);
    const auto [shortest, longest] = std::minmax_element(periods.begin(), periods.end());
    const bool regular = *shortest * 2 >= period && *longest < period * 2;
    const bool covers = at.front() < period * 3 / 2 && std::ssize(order) - at.back() < period * 3 / 2;
    if (regular && covers) by_count[at.size()].push_back(&at);
  }
  if (by_count.empty()) return {};
  const auto& [count, anchors] =
      *std::max_element(by_count.rbegin(), by_count.rend(),
                        [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  // A recording starts with a step, so the first of these kernels is the nearest to a step's start.
  const std::vector<Nanos>& starts =
      **std::min_element(anchors.begin(), anchors.end(), [](auto* a, auto* b) { return a->front() < b->front(); });
  const Nanos lead = std::min(starts[0], starts[1] - starts[0] - 1);
  // Each period has the same kernels, but for the last, which the recording may have cut.
  const Nanos last_length = std::ssize(order) - (starts.back() - lead);
  if (count < 4 && (anchors.size() < 2 || last_length * 5 < (starts[1] - starts[0]) * 4)) return {};
  std::vector<HostStep> steps;
  for (std::size_t i = 0; i < count; ++i) {
    const Nanos start = launch_times[order[std::max<Nanos>(0, starts[i] - lead)]];
    const std::size_t last = i + 1 < count ? std::max<Nanos>(0, starts[i + 1] - lead - 1) : order.size() - 1;
    if (steps.empty() || start > steps.back().start) steps.push_back({start, start, launch_times[order[last]]});
  }
  return steps;
}

}  // namespace

std::vector<Nanos> LaunchTimes(const model::Trace& trace) {
  const auto launched =
      std::find_if(trace.gpu.begin(), trace.gpu.end(), [](const auto& e) { return e.call != kNoRow; });
  std::int64_t first_correlation = INT64_MAX;
  for (const model::Call& call : trace.calls) {
    if (call.correlation != model::kNoId) first_correlation = std::min(first_correlation, call.correlation);
  }
  std::vector<Nanos> last(trace.streams.size(), kBeforeRecording);
  std::vector<Nanos> times;
  times.reserve(trace.gpu.size());
  for (const model::GpuEvent& event : trace.gpu) {
    Nanos& time = last[event.stream];
    if (event.call != kNoRow) {
      time = trace.calls[event.call].start;
    } else if (launched == trace.gpu.end()) {
      time = event.start;  // With no launch at all, the device's own order is all there is.
    } else if (time == kBeforeRecording && event.start > launched->start && event.correlation > first_correlation) {
      times.push_back(event.start);
      continue;
    }
    times.push_back(time);
  }
  return times;
}

std::vector<bool> WholeModelReplays(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  // A piece of a piecewise graph has no attention, and a whole model runs the same attention kernel more than once.
  std::vector<bool> whole(trace.calls.size());
  std::map<std::pair<Row, Row>, int> attention;
  bool any_attention = false;
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    if (!IsAttention(timeline.KernelOf(row))) continue;
    any_attention = true;
    const Row call = trace.gpu[row].call;
    if (timeline.work[row].in_graph && ++attention[{call, timeline.work[row].kernel}] > 1) whole[call] = true;
  }
  for (Row row = 0; row < trace.calls.size() && !any_attention; ++row) {
    whole[row] = timeline.call_kinds[row] == model::CallKind::kGraphLaunch &&
                 trace.calls[row].gpu_events * std::size_t{4} >= std::min<std::size_t>(trace.gpu.size(), 400);
  }
  return whole;
}

std::vector<HostStep> FindDeviceSteps(Timeline& timeline, const std::vector<Nanos>& launch_times) {
  std::vector<HostStep> steps = StepsFromReplays(timeline);
  timeline.step_source = StepSource::kGraphLaunches;
  if (steps.empty()) {
    steps = StepsFromRepetition(timeline, launch_times);
    timeline.step_source = steps.empty() ? StepSource::kNone : StepSource::kRepetition;
  }
  return steps;
}

}  // namespace stepscope::timeline
