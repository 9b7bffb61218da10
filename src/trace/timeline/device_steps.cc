#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/error.h"
#include "base/core/text.h"
#include "trace/timeline/phases.h"

// Takes steps from GPU events. If the user names a kernel, each of its launches begins a step. If the trace replays
// graphs of the whole model, each such replay is a step. Otherwise steps come from forward passes (pass_steps.cc).
namespace stepscope::timeline {
namespace {

// A graph with at most half as many kernels as the largest belongs to a draft model.
constexpr std::uint32_t kMinTargetToDraftKernels = 2;
// If no attention kernel is known, a graph holds the whole model if it has this many kernels, or this share of the
// trace's kernels.
constexpr double kMinKernelsOfModel = 100;
constexpr double kMinShareOfModel = 0.25;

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

std::vector<HostStep> StepsFromKernel(Timeline& timeline, std::string_view name,
                                      const std::vector<Nanos>& launch_times) {
  // A whole name or label selects only that kernel, even if it is also a part of other names.
  const auto is_named = [&](const Kernel& kernel) { return kernel.name == name || kernel.label == name; };
  const bool exact = std::ranges::any_of(timeline.kernels, is_named);
  std::vector<char> matches(timeline.kernels.size());
  std::ranges::transform(timeline.kernels, matches.begin(), [&](const Kernel& kernel) {
    return exact ? is_named(kernel) : Contains(kernel.name, name) || Contains(kernel.label, name);
  });
  std::vector<Nanos> starts;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    if (matches[timeline.work[row].kernel] != 0 && launch_times[row] != kBeforeRecording)
      starts.push_back(launch_times[row]);
  }
  if (starts.empty()) {
    throw InputError(fmt::format(
        "--step-start '{}' matches no kernel that is launched in {}. Give part of the name of a kernel that runs once, "
        "at the start of each step. `stepscope triage --min-share 0` lists the kernels and their launches.",
        name, timeline.trace->path));
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());  // A graph's kernels share one launch.
  std::vector<HostStep> steps;
  steps.reserve(starts.size());
  for (const Nanos start : starts) steps.push_back({start, start, start});
  for (const Nanos time : launch_times) {
    if (const auto later = std::ranges::upper_bound(starts, time); later != starts.begin()) {
      Nanos& end = steps[later - starts.begin() - 1].end;
      end = std::max(end, time);
    }
  }
  timeline.step_source = StepSource::kStepStart;
  timeline.decisions.push_back({"steps", "", FormatCount(std::ssize(steps), "step"),
                                fmt::format("--step-start '{}' matches {}, and each launch begins a step.", name,
                                            FormatCount(std::ranges::count(matches, 1), "kernel name"))});
  return steps;
}

std::vector<HostStep> FindDeviceSteps(Timeline& timeline, const catalog::Catalog& catalog,
                                      const std::vector<Nanos>& launch_times) {
  if (timeline.work.empty()) return {};
  std::vector<HostStep> steps = StepsFromReplays(timeline);
  const std::int64_t replays = std::ranges::count(timeline.call_kinds, model::CallKind::kGraphLaunch);
  if (!steps.empty()) {
    timeline.step_source = StepSource::kGraphLaunches;
    timeline.decisions.push_back({"steps", "", "from graph launches",
                                  fmt::format("The trace has {}, and the whole model is in {} of them. Each of those "
                                              "is a step, and so is each forward pass that is launched between them.",
                                              FormatCount(replays, "graph launch"), steps.size())});
    return steps;
  }
  timeline.decisions.push_back({"steps", "", "not from graph launches",
                                replays == 0
                                    ? "The trace has no graph launches."
                                    : fmt::format("The trace has {}, but no graph holds several layers' attention.",
                                                  FormatCount(replays, "graph launch"))});
  steps = StepsFromPasses(timeline, catalog, launch_times);
  timeline.step_source = steps.empty() ? StepSource::kNone : StepSource::kRepetition;
  return steps;
}

}  // namespace stepscope::timeline
