#include <fmt/core.h>

#include <algorithm>

#include "base/core/pattern.h"
#include "trace/model/intervals.h"
#include "trace/timeline/periods.h"
#include "trace/timeline/phases.h"

// Sets start-up apart from serving. Start-up is work that happens once, at the beginning of the recording. The same
// work is a cost of serving if it recurs or comes later, and it is then left in its step.
//
// Loading is everything up to the last copy of weights or the last graph that is captured ahead of use. It is in no
// step. Warm-up is the first steps, for as long as they wait for code to be loaded, compiled or captured. They remain
// steps, but count towards no period.
namespace stepscope::timeline {
namespace {

// Copies to the GPU are weights if they precede all matrix work, total this much, and exceed all later copies.
constexpr std::int64_t kMinWeightBytes = std::int64_t{128} << 20;
// Copies below a hundredth of the largest may be the first step's inputs, so they do not extend loading.
constexpr std::int64_t kLargestToSmallestWeight = 100;
// A server captures several graphs before it replays any. A program that captures while it serves replays each at once.
constexpr std::int64_t kMinGraphsCapturedAhead = 2;
// Launching a kernel whose code is on the GPU takes tens of microseconds, even under a profiler.
constexpr Nanos kMinCodeLoad = kMillisecond;
// A step warms up if it spends this share of its time waiting for code.
constexpr double kMinWarmUpShare = 0.2;
// If more steps than this seem to warm up, and they are most of the steps, the cost recurs.
constexpr std::size_t kMaxUnconfirmedWarmUpSteps = 2;

// Returns the launch time of the last copy of weights before `limit`, or kBeforeRecording.
Nanos FindWeightCopies(Timeline& timeline, const std::vector<Nanos>& times, Nanos limit) {
  const model::Trace& trace = *timeline.trace;
  // A launch whose kernel is missing may have been matrix work.
  if (!timeline.lost_launches.empty()) limit = std::min(limit, trace.calls[timeline.lost_launches.front()].start);
  const auto uploads = [&](Row row) {
    return trace.gpu[row].kind == model::GpuKind::kMemcpy && timeline.KernelOf(row).name.starts_with("Memcpy HtoD");
  };
  const auto computes = [&](Row row) {
    return IsMatrixWork(timeline.KernelOf(row).category) || timeline.work[row].in_graph;
  };
  std::int64_t bytes = 0, largest = 0, later_bytes = 0;
  Nanos until = kBeforeRecording;
  Row row = 0;
  for (; row < trace.gpu.size() && times[row] < limit && !computes(row); ++row) {
    if (!uploads(row)) continue;
    const std::int64_t size = std::max<std::int64_t>(0, trace.gpu[row].bytes);
    bytes = std::min(bytes + size, INT64_MAX / 2);
    largest = std::max(largest, size);
    if (size >= largest / kLargestToSmallestWeight) until = std::max(until, times[row]);
  }
  if (bytes < kMinWeightBytes || until == kBeforeRecording) return kBeforeRecording;
  for (; row < trace.gpu.size() && later_bytes < bytes; ++row) {
    if (uploads(row)) later_bytes += std::max<std::int64_t>(0, trace.gpu[row].bytes);
  }
  if (later_bytes >= bytes) {
    timeline.decisions.push_back({"start_up", "", "no loading",
                                  fmt::format("{} are copied to the GPU before the first matrix work, but as much is "
                                              "copied later, so the copies are part of serving.",
                                              FormatBytes(bytes))});
    return kBeforeRecording;
  }
  timeline.start_up.weight_bytes = bytes;
  return until;
}

// Returns the end of the last capture before `limit` and before the first replay, or kBeforeRecording.
Nanos FindCapturesAhead(Timeline& timeline, Nanos limit) {
  const auto& kinds = timeline.call_kinds;
  const auto replay = std::ranges::find(kinds, model::CallKind::kGraphLaunch);
  if (replay == kinds.end()) return kBeforeRecording;
  std::int64_t graphs = 0;
  Nanos until = kBeforeRecording;
  for (Row row = 0; row < replay - kinds.begin() && timeline.trace->calls[row].start < limit; ++row) {
    if (kinds[row] != model::CallKind::kEndCapture) continue;
    ++graphs;
    until = timeline.trace->calls[row].start;
  }
  if (graphs < kMinGraphsCapturedAhead) return kBeforeRecording;
  timeline.start_up.captured_graphs = graphs;
  return until;
}

// Measures how long the GPU waits for code in each step. Steps must be given in order.
class CodeWaits {
 public:
  explicit CodeWaits(const Timeline& timeline) : timeline_(timeline), first_launch_(timeline.kernels.size(), kNoRow) {}

  struct Wait {
    // Libraries initialise and compile on the host, which shows only as a stall before a kernel's first launch.
    Nanos time = 0;
    bool evident = false;  // A call loads code, or a first launch is itself slow.
  };

  Wait Measure(const Step& step, Nanos from) {
    const model::Trace& trace = *timeline_.trace;
    for (; seen_ <= step.events.back(); ++seen_) {
      Row& first = first_launch_[timeline_.work[seen_].kernel];
      first = std::min(first, seen_);
    }
    Wait wait;
    for (const Gap& gap : GapsIn(timeline_, from, step.end)) {
      const Nanos start = timeline_.StartOf(gap), end = timeline_.EndOf(gap);
      const Row launch = trace.gpu[gap.next].call;
      if (end - start < kMinCodeLoad || launch == kNoRow) continue;
      const bool is_first = first_launch_[timeline_.work[gap.next].kernel] == gap.next &&
                            timeline_.call_kinds[launch] == model::CallKind::kKernelLaunch;
      const Nanos in_launch = model::Overlap(start, end, trace.calls[launch].start + timeline_.clock_skew,
                                             trace.calls[launch].end() + timeline_.clock_skew);
      const bool loads = LoadsCode(start - timeline_.clock_skew, end - timeline_.clock_skew) ||
                         (is_first && in_launch >= kMinCodeLoad);
      wait.evident |= loads;
      if (loads || is_first) wait.time += end - start;
    }
    return wait;
  }

 private:
  bool LoadsCode(Nanos from, Nanos to) const {
    static const Pattern kLoads("ModuleLoad|LibraryLoad|GraphInstantiate");
    const model::Trace& trace = *timeline_.trace;
    auto call = std::ranges::lower_bound(trace.calls, from, {}, &model::Call::start);
    for (; call != trace.calls.end() && call->start < to; ++call) {
      if (call->gpu_events == 0 && kLoads.FoundIn(trace[call->name])) return true;
    }
    return false;
  }

  const Timeline& timeline_;
  std::vector<Row> first_launch_;  // For each kernel, its first event below `seen_`.
  Row seen_ = 0;
};

}  // namespace

void SetLoadingApart(Timeline& timeline, const std::vector<HostStep>& host_steps, std::vector<Nanos>& launch_times) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  if (gpu.empty()) return;
  const Nanos limit = host_steps.empty() ? INT64_MAX : host_steps.front().prepare_start;
  const Nanos weights = FindWeightCopies(timeline, launch_times, limit);
  const Nanos until = std::max(weights, FindCapturesAhead(timeline, limit));
  if (until == kBeforeRecording) return;
  Nanos loaded = gpu.front().start, first_other = INT64_MAX;
  for (Row row = 0; row < gpu.size(); ++row) {
    if (launch_times[row] > until) {
      first_other = std::min(first_other, gpu[row].start);
    } else {
      launch_times[row] = kBeforeRecording;
      loaded = std::max(loaded, gpu[row].end());
    }
  }
  StartUp& start_up = timeline.start_up;
  start_up.serving_start = first_other == INT64_MAX ? loaded : first_other;
  start_up.loading = start_up.serving_start - gpu.front().start;
  timeline.decisions.push_back(
      {"start_up", "", FormatDuration(start_up.loading) + " of loading",
       fmt::format("Copies to the GPU before any matrix work total {}, and {} captured before any replay. Everything "
                   "up to the last of these is in no step.",
                   FormatBytes(start_up.weight_bytes),
                   FormatCount(start_up.captured_graphs, "graph") + (start_up.captured_graphs == 1 ? " is" : " are"))});
}

void FindWarmUp(Timeline& timeline) {
  std::vector<Step>& steps = timeline.steps;
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  if (gpu.empty()) return;
  StartUp& start_up = timeline.start_up;
  const Nanos begin = std::max(start_up.serving_start, gpu.front().start);
  CodeWaits waits(timeline);
  std::size_t count = 0;
  Nanos waited = 0, end = begin;
  // Stalls alone may be the profiler starting, so warm-up ends with the last step that has direct evidence.
  Nanos stalled = 0, from = steps.empty() ? begin : gpu[steps.front().events.front()].start;
  for (std::size_t i = 0; i < steps.size() && timeline.has_steps(); ++i) {
    const CodeWaits::Wait wait = waits.Measure(steps[i], from);
    if (wait.time == 0 || Share(wait.time, steps[i].end - from) < kMinWarmUpShare) break;
    stalled += wait.time;
    from = std::max(from, steps[i].end);
    if (!wait.evident) continue;
    count = i + 1;
    waited = stalled;
    end = from;
  }
  if (count > std::max(kMaxUnconfirmedWarmUpSteps, steps.size() / 2)) {
    timeline.decisions.push_back(
        {"start_up", "", "no warm-up",
         fmt::format("{} of {} steps wait for code to be loaded or captured, so that is a cost of serving.", count,
                     steps.size())});
  } else if (count > 0) {
    for (std::size_t i = 0; i < count; ++i) steps[i].warms_up = true;
    start_up.warm_up = end - begin;
    start_up.warm_up_steps = static_cast<std::int64_t>(count);
    if (count < steps.size()) start_up.serving_start = end;
    timeline.decisions.push_back({"start_up", "", FormatDuration(start_up.warm_up) + " of warm-up",
                                  fmt::format("In the first {}, the GPU waits {} for code to be loaded or for kernels' "
                                              "first launches. A step warms up if that is at least {} of it.",
                                              FormatCount(start_up.warm_up_steps, "step"), FormatDuration(waited),
                                              FormatShare(kMinWarmUpShare))});
  } else if (start_up.loading == 0) {
    timeline.decisions.push_back({"start_up", "", "none",
                                  "The recording does not begin with copies of weights, with graph captures, or with a "
                                  "step that mostly waits for code to be loaded."});
  }
  if (start_up.serving_start > gpu.front().start) {
    start_up.busy = start_up.serving_start - gpu.front().start -
                    IdleIn(timeline, gpu.front().start, start_up.serving_start).total();
  }
}

}  // namespace stepscope::timeline
