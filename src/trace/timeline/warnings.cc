#include <fmt/core.h>

#include <algorithm>

#include "trace/timeline/host_work.h"
#include "trace/timeline/phases.h"

namespace stepscope::timeline {
namespace {

void WarnOfMissingWork(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const std::int64_t lost = std::ssize(timeline.lost_launches), dropped = trace.metadata.dropped_events;
  if (lost > 0 || dropped > 0) {
    const std::string of_profiler =
        dropped > 0 ? fmt::format("the profiler dropped {}", FormatCount(dropped, "event")) : "";
    const std::string of_launches =
        lost > 0 ? fmt::format("the file lacks the kernels of {}", FormatCount(lost, "launch")) : "";
    timeline.warnings.push_back(
        Damage("gpu_events_missing",
               fmt::format("{}: {}{}{}. Their time is reported as unrecorded, not as idle. {}", trace.path, of_profiler,
                           lost > 0 && dropped > 0 ? ", and " : "", of_launches,
                           trace.partial ? "They were in the part that is cut off." : timeline.profiler().lost_kernels),
               lost > 0 ? lost : dropped));
  } else if (const std::string_view device = trace.gpu.empty() ? UnreadDevice(trace) : ""; !device.empty()) {
    timeline.warnings.push_back(
        {"no_gpu_events", fmt::format("{}: this is a trace of an {} device, whose events Stepscope does not read. The "
                                      "report covers host time only, which says little about the device.",
                                      trace.path, device)});
  } else if (trace.gpu.empty()) {
    timeline.warnings.push_back(
        {"no_gpu_events", fmt::format("{}: there are no GPU events{}, so the report covers host time only.{}",
                                      trace.path, trace.partial ? " before the cut" : "",
                                      trace.metadata.profiler.empty() ? "" : " " + timeline.profiler().gpu)});
  }
}

void WarnOfWholeGraphs(Timeline& timeline) {
  const auto is_graph = [](const Kernel& kernel) { return kernel.category == catalog::Category::kGraph; };
  if (std::ranges::none_of(timeline.kernels, is_graph)) return;
  std::int64_t count = 0;
  Nanos all = 0, in_graphs = 0;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    all += timeline.OwnTime(row);
    if (!is_graph(timeline.KernelOf(row))) continue;
    ++count;
    in_graphs += timeline.OwnTime(row);
  }
  timeline.warnings.push_back({"graphs_not_expanded",
                               fmt::format("{}: {} of GPU time is in {}, each recorded as one event without its "
                                           "kernels. That time is in the category graph, and cannot be analysed. {}",
                                           timeline.trace->path, FormatShare(Share(in_graphs, all)),
                                           FormatCount(count, "graph replay"), timeline.profiler().graph_nodes),
                               count});
}

// Some ROCm versions give a kernel an end that lies far past the kernels queued behind it.
void WarnOfOverlongKernels(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  constexpr int kEventsWithinOverlong = 8;
  if (trace.metadata.vendor != "amd") return;
  // For each stream: the latest end, and how many events it covers.
  std::vector<std::pair<Nanos, int>> open(trace.streams.size());
  std::int64_t count = 0;
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    if (timeline.work[row].in_graph) continue;  // A graph's branches share a stream id.
    auto& [end, within] = open[trace.gpu[row].stream];
    if (trace.gpu[row].end() > end) {
      end = trace.gpu[row].end();
      within = 0;
    } else if (++within == kEventsWithinOverlong) {
      ++count;
    }
  }
  if (count == 0) return;
  timeline.warnings.push_back({"overlong_kernels",
                               fmt::format("{}: {} ended after many later kernels on the same stream. Their durations "
                                           "are used as recorded, but are probably too long.",
                                           trace.path, FormatCount(count, "kernel")),
                               count});
}

void WarnOfClockSkew(Timeline& timeline) {
  const Nanos skew = timeline.clock_skew;
  if (skew == 0) return;
  timeline.warnings.push_back(
      {"clock_skew",
       fmt::format("{}: the GPU's clock is about {} {} the host's, judging by launch and start times. Gaps are "
                   "corrected for this, so the host's share of them is an estimate.",
                   timeline.trace->path, FormatDuration(std::abs(skew)), skew < 0 ? "behind" : "ahead of")});
}

// If operators were recorded but no launches, the launches are in the file under a category that is not read.
void WarnOfUnreadLaunches(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const auto has_operators = [](const model::Thread& thread) { return !thread.operators.empty(); };
  const auto launched = [](const model::Call& call) { return call.gpu_events > 0; };
  if (trace.gpu.empty() || std::ranges::none_of(trace.threads, has_operators) ||
      std::ranges::any_of(trace.calls, launched))
    return;
  timeline.warnings.push_back(
      {"launches_not_read",
       fmt::format("{}: no GPU event could be linked to a launch, so the causes of idle time are not known and there "
                   "are no findings about the host. Stepscope reads CUDA, HIP and XPU launches.",
                   trace.path)});
}

}  // namespace

void AddWarnings(Timeline& timeline) {
  WarnOfMissingWork(timeline);
  WarnOfWholeGraphs(timeline);
  WarnOfOverlongKernels(timeline);
  WarnOfClockSkew(timeline);
  WarnOfUnreadLaunches(timeline);
}

}  // namespace stepscope::timeline
