#include "trace/timeline/build.h"

#include <fmt/core.h>

#include <map>

#include "base/core/parallel.h"
#include "knowledge/catalog/label.h"
#include "trace/timeline/device_steps.h"
#include "trace/timeline/gaps.h"
#include "trace/timeline/host_steps.h"
#include "trace/timeline/mapping.h"
#include "trace/timeline/recognise.h"
#include "trace/timeline/steps.h"

namespace stepscope::timeline {
namespace {

void AttributeByLaunch(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  timeline.call_stacks = StacksOfCalls(trace, timeline.call_kinds, timeline.call_threads, timeline.tree);
  timeline.call_sources.reserve(timeline.call_stacks.size());
  for (const Row stack : timeline.call_stacks) {
    timeline.call_sources.push_back(timeline.sources.OfStack(timeline.tree, stack));
  }
  model::PerName<Row> kernel_rows;
  timeline.work.reserve(trace.gpu.size());
  for (const model::GpuEvent& event : trace.gpu) {
    Work& work = timeline.work.emplace_back();
    work.kernel = kernel_rows.Get(event.name, [&] {
      timeline.kernels.push_back({.name = trace[event.name], .is_transfer = event.kind != model::GpuKind::kKernel});
      return static_cast<Row>(timeline.kernels.size() - 1);
    });
    if (event.call == kNoRow) continue;
    // The replay call is not the source of a graph's kernels.
    work.in_graph = timeline.call_kinds[event.call] == model::CallKind::kGraphLaunch;
    if (work.in_graph || timeline.call_stacks[event.call] == kNoRow) continue;
    work.stack = timeline.call_stacks[event.call];
    work.source = timeline.call_sources[event.call];
    work.attribution = Attribution::kLaunch;
    work.shapes_apply = true;
  }
}

void DescribeKernels(Timeline& timeline, const catalog::Catalog& catalog) {
  std::vector<std::map<Row, Nanos>> time_by_source(timeline.kernels.size());
  for (Row row = 0; row < timeline.work.size(); ++row) {
    time_by_source[timeline.work[row].kernel][timeline.work[row].source] += timeline.trace->gpu[row].duration;
  }
  std::vector<std::string_view> names;
  names.reserve(timeline.kernels.size());
  for (const Kernel& kernel : timeline.kernels) names.push_back(kernel.name);
  std::vector<std::string> labels = catalog::DistinctLabels(names);
  for (Row row = 0; row < timeline.kernels.size(); ++row) {
    auto& uses = time_by_source[row];
    if (uses.size() > 1) uses.erase(0);  // A known source says more than an unknown one.
    const auto main = std::max_element(uses.begin(), uses.end(), [](auto a, auto b) { return a.second < b.second; });
    timeline.kernels[row].category = catalog.Classify(timeline.FactsOf(row, main->first));
    timeline.kernels[row].label = std::move(labels[row]);
  }
}

void WarnOfMissingWork(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const auto lost = std::ssize(timeline.lost_launches);
  if (lost > 0) {
    const char* remedy = trace.partial ? "They lie past the cut in the file."
                                       : "The profiler lost them or could not trace the GPU: capture again with fewer "
                                         "steps, the GPU activity on, and no other profiler attached.";
    timeline.warnings.push_back(
        Damage("gpu_events_missing",
               fmt::format("{}: the kernels of {} are not in the file. That is missing data, not "
                           "idle time. {}",
                           trace.path, FormatCount(lost, "launch"), remedy),
               lost));
  } else if (trace.gpu.empty()) {
    timeline.warnings.push_back(
        {"no_gpu_events", fmt::format("{}: there are no GPU events{}, so the report is of host time.", trace.path,
                                      trace.partial ? " before the cut" : "")});
  }
}

// Some ROCm versions give a kernel an end that lies far past the kernels queued behind it.
void WarnOfOverlongKernels(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  constexpr int kEventsWithinOverlong = 8;
  if (trace.metadata.vendor != "amd") return;
  std::vector<std::pair<Nanos, int>> open(trace.streams.size());  // The latest end, and how many events lie within it.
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
                               fmt::format("{}: {} outlast many later ones on the same stream. Their durations are "
                                           "counted as recorded, and are probably too long.",
                                           trace.path, FormatCount(count, "kernel")),
                               count});
}

}  // namespace

Timeline BuildTimeline(const model::Trace& trace, const catalog::Catalog& catalog, const Hints& hints, int threads) {
  Timeline timeline{.trace = &trace, .threads = threads};
  timeline.call_kinds = model::KindsOfCalls(trace);
  timeline.call_threads = HostThreadsOfCalls(trace);
  timeline.lost_launches = LostLaunches(timeline);

  // Each pass needs what the earlier ones filled. These three fill different members, and read only those above.
  std::vector<HostStep> host_steps;
  std::vector<Nanos> launch_times;
  InParallel(threads, {[&] {
                         AttributeByLaunch(timeline);         // tree, sources, call_stacks, call_sources, kernels, work
                         DescribeKernels(timeline, catalog);  // The kernels' labels and categories.
                       },
                       [&] { FindGaps(timeline); },  // gaps
                       [&] {
                         RecogniseEngine(timeline, hints);      // engine
                         host_steps = FindHostSteps(timeline);  // step_source, step_caveat
                         launch_times = LaunchTimes(trace);
                       }});
  // Needs categories, to tell a pass from its sampling.
  FindSteps(timeline, std::move(host_steps), launch_times, hints.stage);
  AddIdleToSteps(timeline);
  if (!hints.references.empty()) {
    MapSources(timeline, hints.references);  // Needs steps, which it aligns one by one.
    DescribeKernels(timeline, catalog);      // Operators can correct what a name suggests.
  }
  WarnOfMissingWork(timeline);
  WarnOfOverlongKernels(timeline);
  return timeline;
}

}  // namespace stepscope::timeline
