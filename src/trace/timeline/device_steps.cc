#include <algorithm>
#include <map>

#include "base/core/statistics.h"
#include "trace/timeline/phases.h"

// Infers steps from GPU events when the host shows none. There are two methods.
//
// If the trace replays graphs of the whole model, each such replay is a step. Otherwise steps come from repetition.
// Kernels such as the embedding and the sampler's run once per step, so they all occur equally often, at regular
// distances in launch order. The first of them marks each step. This assumes that the recording starts at the start of
// a step, and that steps launch similar numbers of kernels.
namespace stepscope::timeline {
namespace {

// A graph with at most half as many kernels as the largest belongs to a draft model.
constexpr std::uint32_t kMinTargetToDraftKernels = 2;
// A step must hold this many layers, or the layers of a single pass could be mistaken for steps. If no attention kernel
// counts the layers, a step must launch its most frequent kernel this often.
constexpr std::size_t kMinLayersPerStep = 3;
constexpr std::size_t kMinRepeatsPerStep = 12;
// The distances between the launches of a once-per-step kernel are within this factor of their median. Its first and
// last launches are within this many periods of the ends of the recording.
constexpr std::int64_t kMaxDistanceRatio = 2;
constexpr double kMaxPeriodsUncovered = 1.5;
// Fewer steps than this are accepted only if several kernels agree on them and the last one is nearly complete.
constexpr std::size_t kMinUnconfirmedSteps = 4;
constexpr double kMinShareOfLastStep = 0.8;
// If no attention kernel is known, a graph holds the whole model if it has this many kernels, or this share of the
// trace's kernels.
constexpr double kMinKernelsOfModel = 100;
constexpr double kMinShareOfModel = 0.25;

// The positions of one kernel's launches in launch order.
using Positions = std::vector<std::int64_t>;

bool IsAttention(const Kernel& kernel) { return catalog::IsAttention(kernel.category); }

std::vector<HostStep> StepsFromReplays(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const std::vector<bool> whole = WholeModelReplays(timeline);
  std::uint32_t largest = 0;
  for (Row row = 0; row < whole.size(); ++row)
    largest = std::max(largest, whole[row] ? trace.calls[row].gpu_events : 0);
  std::vector<HostStep> steps;
  for (Row row = 0; row < whole.size(); ++row) {
    const model::Call& call = trace.calls[row];
    if (whole[row] && call.gpu_events * kMinTargetToDraftKernels > largest)
      steps.push_back({call.start, call.start, call.end()});
  }
  return steps;
}

std::size_t MaxPossibleSteps(const Timeline& timeline, const std::vector<Positions>& launches) {
  std::size_t attention = 0;
  std::size_t any = 0;
  for (Row kernel = 0; kernel < launches.size(); ++kernel) {
    if (IsAttention(timeline.kernels[kernel])) attention = std::max(attention, launches[kernel].size());
    if (!timeline.kernels[kernel].is_transfer) any = std::max(any, launches[kernel].size());
  }
  return attention > 0 ? attention / kMinLayersPerStep : any / kMinRepeatsPerStep;
}

bool RecursThroughout(const Positions& positions, std::int64_t launches) {
  std::vector<std::int64_t> distances;
  distances.reserve(positions.size());
  for (std::size_t i = 1; i < positions.size(); ++i) distances.push_back(positions[i] - positions[i - 1]);
  const std::int64_t period = Median(distances);
  const auto [shortest, longest] = std::minmax_element(distances.begin(), distances.end());
  const auto uncovered = static_cast<std::int64_t>(static_cast<double>(period) * kMaxPeriodsUncovered);
  return *shortest * kMaxDistanceRatio >= period && *longest < period * kMaxDistanceRatio &&
         positions.front() < uncovered && launches - positions.back() < uncovered;
}

// Groups the regularly recurring kernels by their number of launches, and returns the largest group. A tie goes to the
// group with more launches.
std::vector<const Positions*> OncePerStepKernels(const Timeline& timeline, const std::vector<Positions>& kernels,
                                                 std::int64_t launches) {
  const std::size_t max_steps = MaxPossibleSteps(timeline, kernels);
  std::map<std::size_t, std::vector<const Positions*>, std::greater<>> by_count;
  for (const Positions& positions : kernels) {
    if (positions.size() >= 2 && positions.size() <= max_steps && RecursThroughout(positions, launches))
      by_count[positions.size()].push_back(&positions);
  }
  std::vector<const Positions*> best;
  for (const auto& [count, group] : by_count) {
    if (group.size() > best.size()) best = group;
  }
  return best;
}

std::vector<HostStep> StepsFromRepetition(const Timeline& timeline, const std::vector<Nanos>& launch_times) {
  std::vector<Row> order;
  for (Row row = 0; row < launch_times.size(); ++row) {
    if (launch_times[row] != kBeforeRecording) order.push_back(row);
  }
  std::stable_sort(order.begin(), order.end(), [&](Row a, Row b) { return launch_times[a] < launch_times[b]; });
  const std::int64_t launches = std::ssize(order);
  std::vector<Positions> kernels(timeline.kernels.size());
  for (std::int64_t position = 0; position < launches; ++position)
    kernels[timeline.work[order[position]].kernel].push_back(position);

  const std::vector<const Positions*> anchors = OncePerStepKernels(timeline, kernels, launches);
  if (anchors.empty()) return {};
  // The recording starts with a step, so the earliest of these kernels is the nearest to a step's start.
  const Positions& marks =
      **std::ranges::min_element(anchors, {}, [](const Positions* positions) { return positions->front(); });
  const std::int64_t period = marks[1] - marks[0];
  const std::int64_t offset = std::min(marks[0], period - 1);
  // Every step has the same kernels, except that the recording may have cut the last one.
  const bool last_is_cut = Share(launches - (marks.back() - offset), period) < kMinShareOfLastStep;
  if (marks.size() < kMinUnconfirmedSteps && (anchors.size() < 2 || last_is_cut)) return {};

  const auto time_at = [&](std::int64_t position) { return launch_times[order[std::max<std::int64_t>(0, position)]]; };
  std::vector<HostStep> steps;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const Nanos start = time_at(marks[i] - offset);
    const Nanos end = time_at((i + 1 < marks.size() ? marks[i + 1] - offset : launches) - 1);
    if (steps.empty() || start > steps.back().start) steps.push_back({start, start, end});
  }
  return steps;
}

// Classifies the replays that the profiler recorded as single events. Two consecutive replays with one layer's
// attention between them are pieces of a piecewise graph. Any other replay holds the whole model.
void MarkUnexpandedReplays(const Timeline& timeline, std::vector<bool>& whole) {
  constexpr int kMaxAttentionKernelsPerLayer = 6;
  const auto is_graph = [](const Kernel& kernel) { return kernel.category == catalog::Category::kGraph; };
  if (std::ranges::none_of(timeline.kernels, is_graph)) return;
  Row before = kNoRow;
  int attention = 0;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    const Row call = timeline.trace->gpu[row].call;
    attention += IsAttention(timeline.KernelOf(row)) ? 1 : 0;
    // Sampling or a copy to the host ends a step. An attention kernel after it only plans the next step.
    if (timeline.KernelOf(row).category == catalog::Category::kSampling ||
        (*timeline.trace)[timeline.trace->gpu[row].name].starts_with("Memcpy DtoH"))
      before = kNoRow;
    if (!is_graph(timeline.KernelOf(row)) || call == kNoRow) continue;
    whole[call] = before == kNoRow || attention == 0 || attention > kMaxAttentionKernelsPerLayer;
    if (!whole[call]) whole[before] = false;
    before = call;
    attention = 0;
  }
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
      time = event.start;  // The trace has no launches, so the device's order is all that is known.
    } else if (time == kBeforeRecording && event.start > launched->start && event.correlation > first_correlation) {
      // The event was launched during the recording, but its launch was lost.
      times.push_back(event.start);
      continue;
    }
    times.push_back(time);
  }
  return times;
}

std::vector<bool> WholeModelReplays(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  // A piece of a piecewise graph has no attention, whereas a whole model runs one attention kernel several times.
  std::vector<bool> whole(trace.calls.size());
  std::map<std::pair<Row, Row>, int> attention;
  bool any_attention = false;
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    if (!IsAttention(timeline.KernelOf(row))) continue;
    any_attention = true;
    const Row call = trace.gpu[row].call;
    if (timeline.work[row].in_graph && !whole[call] && ++attention[{call, timeline.work[row].kernel}] > 1)
      whole[call] = true;
  }
  const double min_kernels = std::min(static_cast<double>(trace.gpu.size()) * kMinShareOfModel, kMinKernelsOfModel);
  for (Row row = 0; row < trace.calls.size() && !any_attention; ++row) {
    whole[row] =
        timeline.call_kinds[row] == model::CallKind::kGraphLaunch && trace.calls[row].gpu_events >= min_kernels;
  }
  MarkUnexpandedReplays(timeline, whole);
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
