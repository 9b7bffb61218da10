#include "trace/timeline/build.h"

#include <map>

#include "base/core/parallel.h"
#include "knowledge/catalog/label.h"
#include "trace/timeline/phases.h"

namespace stepscope::timeline {
namespace {

// Fills `kernels` and `work`, computes each event's own time, and gives it the stack of its launch as its source.
void AttributeByLaunch(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  timeline.call_stacks = StacksOfCalls(trace, timeline.call_kinds, timeline.call_threads, timeline.tree);
  for (const Row stack : timeline.call_stacks) timeline.sources.OfStack(timeline.tree, stack);
  model::PerName<Row> kernel_rows;
  timeline.work.reserve(trace.gpu.size());
  std::vector<Nanos> busy_until(trace.streams.size(), INT64_MIN);
  for (const model::GpuEvent& event : trace.gpu) {
    Work& work = timeline.work.emplace_back();
    work.kernel = kernel_rows.Get(event.name, [&] {
      timeline.kernels.push_back({.name = trace[event.name], .is_transfer = event.kind != model::GpuKind::kKernel});
      return static_cast<Row>(timeline.kernels.size() - 1);
    });
    Nanos& until = busy_until[event.stream];
    const Nanos own_start = std::max(until, event.start);
    until = std::max(own_start, event.end());
    work.own = until - own_start;
    if (event.call == kNoRow) continue;
    // The stack of a graph launch says nothing about the kernels inside the graph.
    work.in_graph = timeline.call_kinds[event.call] == model::CallKind::kGraphLaunch;
    if (work.in_graph || timeline.call_stacks[event.call] == kNoRow) continue;
    work.stack = timeline.call_stacks[event.call];
    work.source = timeline.SourceOfCall(event.call);
    work.attribution = Attribution::kLaunch;
    work.shapes_apply = true;
  }
}

// Labels and categorises each kernel. A kernel with several sources is categorised by the one with the most time.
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
    if (uses.size() > 1) uses.erase(0);  // Source 0 is unknown, so any other is more informative.
    const auto main = std::max_element(uses.begin(), uses.end(), [](auto a, auto b) { return a.second < b.second; });
    timeline.kernels[row].category = catalog.Classify(timeline.FactsOf(row, main->first));
    timeline.kernels[row].label = std::move(labels[row]);
  }
}

}  // namespace

Timeline BuildTimeline(const model::Trace& trace, const catalog::Catalog& catalog, const Hints& hints, int threads) {
  Timeline timeline{.trace = &trace, .threads = threads};
  timeline.call_kinds = model::KindsOfCalls(trace);
  timeline.call_threads = CallThreads(trace);
  timeline.lost_launches = FindLostLaunches(timeline);

  // A folder may also hold the trace of a process that uses no GPU, so that is not an error.
  const bool by_kernel = !hints.step_start.empty() && !trace.gpu.empty();
  if (!hints.step_start.empty() && !by_kernel)
    timeline.warnings.push_back(
        {"step_start_unused", trace.path + ": --step-start is ignored, because the trace has no kernels."});

  // These three tasks fill different members, and read only those that are set above.
  std::vector<HostStep> host_steps;
  std::vector<Nanos> launch_times;
  const auto describe_work = [&] {
    AttributeByLaunch(timeline);
    DescribeKernels(timeline, catalog);
  };
  const auto read_host = [&] {
    RecogniseEngine(timeline, hints);
    if (!by_kernel) host_steps = FindHostSteps(timeline);
    launch_times = LaunchTimes(trace);
  };
  InParallel(threads, {describe_work, [&] { FindGaps(timeline); }, read_host});
  SetLoadingApart(timeline, host_steps, launch_times);
  if (by_kernel) {
    host_steps = StepsFromKernel(timeline, hints.step_start, launch_times);
  } else if (host_steps.empty()) {
    host_steps = FindDeviceSteps(timeline, catalog, launch_times);
  }
  BuildSteps(timeline, catalog, std::move(host_steps), launch_times);
  InferStages(timeline, catalog, hints.stage);
  MeasurePeriods(timeline);
  FindWarmUp(timeline);
  FindHostWork(timeline, catalog);
  if (!hints.references.empty()) {
    MapSources(timeline, hints.references);
    DescribeKernels(timeline, catalog);  // A mapped operator can correct the category that a name suggests.
  }
  AssignRoles(timeline, catalog);
  AddWarnings(timeline);
  return timeline;
}

}  // namespace stepscope::timeline
