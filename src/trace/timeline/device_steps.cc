#include "trace/timeline/device_steps.h"

#include <algorithm>
#include <map>

#include "base/core/statistics.h"

namespace stepscope::timeline {
namespace {

// A graph with less than half the kernels of the largest is a draft model's.
constexpr std::uint32_t kDraftGraphIsSmallerBy = 2;
// A period with fewer layers than this could be one pass's layers, taken for steps. Without attention to count layers
// by, it must launch its commonest kernel this often.
constexpr std::size_t kFewestLayers = 3;
constexpr std::size_t kFewestRepeatsOfKernel = 12;
// A once-a-step kernel's distances lie within this factor of their median, and it is at most this many periods from
// either end of the recording.
constexpr std::int64_t kWidestSpread = 2;
constexpr double kMostPeriodsUncovered = 1.5;
// Fewer periods than this count only if several kernels agree on them and the last is nearly whole.
constexpr std::size_t kFewestSurePeriods = 4;
constexpr double kLeastShareOfLastPeriod = 0.8;
// Without attention to go by, a whole model's graph has this many kernels, or this share of a small trace's.
constexpr double kFewestKernelsOfModel = 100;
constexpr double kLeastShareOfModel = 0.25;

// A kernel's places in the order of launching.
using Places = std::vector<std::int64_t>;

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
    if (whole[row] && call.gpu_events * kDraftGraphIsSmallerBy > largest)
      steps.push_back({call.start, call.start, call.end()});
  }
  return steps;
}

std::size_t MostStepsPossible(const Timeline& timeline, const std::vector<Places>& launches) {
  std::size_t attention = 0;
  std::size_t any = 0;
  for (Row kernel = 0; kernel < launches.size(); ++kernel) {
    if (IsAttention(timeline.kernels[kernel])) attention = std::max(attention, launches[kernel].size());
    if (!timeline.kernels[kernel].is_transfer) any = std::max(any, launches[kernel].size());
  }
  return attention > 0 ? attention / kFewestLayers : any / kFewestRepeatsOfKernel;
}

bool RecursThroughout(const Places& places, std::int64_t launches) {
  std::vector<std::int64_t> distances;
  distances.reserve(places.size());
  for (std::size_t i = 1; i < places.size(); ++i) distances.push_back(places[i] - places[i - 1]);
  const std::int64_t period = Median(distances);
  const auto [shortest, longest] = std::minmax_element(distances.begin(), distances.end());
  const auto uncovered = static_cast<std::int64_t>(static_cast<double>(period) * kMostPeriodsUncovered);
  return *shortest * kWidestSpread >= period && *longest < period * kWidestSpread && places.front() < uncovered &&
         launches - places.back() < uncovered;
}

// Kernels that run once a step, such as the embedding and the sampler's, all have the number of steps as their count.
// So these are the recurring kernels of the count that most of them share; on a tie, the larger.
std::vector<const Places*> OnceAStep(const Timeline& timeline, const std::vector<Places>& kernels,
                                     std::int64_t launches) {
  const std::size_t most = MostStepsPossible(timeline, kernels);
  std::map<std::size_t, std::vector<const Places*>, std::greater<>> by_count;
  for (const Places& places : kernels) {
    if (places.size() >= 2 && places.size() <= most && RecursThroughout(places, launches))
      by_count[places.size()].push_back(&places);
  }
  std::vector<const Places*> best;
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
  std::vector<Places> kernels(timeline.kernels.size());
  for (std::int64_t place = 0; place < launches; ++place) kernels[timeline.work[order[place]].kernel].push_back(place);

  const std::vector<const Places*> anchors = OnceAStep(timeline, kernels, launches);
  if (anchors.empty()) return {};
  // A recording starts with a step, so the first of these kernels is the nearest to a step's start.
  const Places& marks = **std::ranges::min_element(anchors, {}, [](const Places* places) { return places->front(); });
  const std::int64_t period = marks[1] - marks[0];
  const std::int64_t lead = std::min(marks[0], period - 1);
  // Each period has the same kernels, but for the last, which the recording may have cut.
  const bool last_is_cut = Share(launches - (marks.back() - lead), period) < kLeastShareOfLastPeriod;
  if (marks.size() < kFewestSurePeriods && (anchors.size() < 2 || last_is_cut)) return {};

  const auto time_at = [&](std::int64_t place) { return launch_times[order[std::max<std::int64_t>(0, place)]]; };
  std::vector<HostStep> steps;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const Nanos start = time_at(marks[i] - lead);
    const Nanos end = time_at((i + 1 < marks.size() ? marks[i + 1] - lead : launches) - 1);
    if (steps.empty() || start > steps.back().start) steps.push_back({start, start, end});
  }
  return steps;
}

// A replay that was recorded as one event is a piece where one layer's attention lies between it and its neighbour.
void MarkUnexpandedReplays(const Timeline& timeline, std::vector<bool>& whole) {
  constexpr int kMostAttentionOfLayer = 6;
  const auto is_graph = [](const Kernel& kernel) { return kernel.category == catalog::Category::kGraph; };
  if (std::ranges::none_of(timeline.kernels, is_graph)) return;
  Row before = kNoRow;
  int attention = 0;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    const Row call = timeline.trace->gpu[row].call;
    attention += IsAttention(timeline.KernelOf(row)) ? 1 : 0;
    // Between steps, a kernel may plan the next one's attention.
    if (timeline.KernelOf(row).category == catalog::Category::kSampling ||
        (*timeline.trace)[timeline.trace->gpu[row].name].starts_with("Memcpy DtoH"))
      before = kNoRow;
    if (!is_graph(timeline.KernelOf(row)) || call == kNoRow) continue;
    whole[call] = before == kNoRow || attention == 0 || attention > kMostAttentionOfLayer;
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
    if (timeline.work[row].in_graph && !whole[call] && ++attention[{call, timeline.work[row].kernel}] > 1)
      whole[call] = true;
  }
  const double fewest = std::min(static_cast<double>(trace.gpu.size()) * kLeastShareOfModel, kFewestKernelsOfModel);
  for (Row row = 0; row < trace.calls.size() && !any_attention; ++row) {
    whole[row] = timeline.call_kinds[row] == model::CallKind::kGraphLaunch && trace.calls[row].gpu_events >= fewest;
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
