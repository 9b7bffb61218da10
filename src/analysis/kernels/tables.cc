#include "analysis/kernels/tables.h"

#include <algorithm>
#include <map>

#include "analysis/kernels/fusion_table.h"
#include "analysis/kernels/kernel_table.h"
#include "analysis/kernels/overlap_table.h"
#include "base/core/text.h"
#include "trace/model/intervals.h"

namespace stepscope::kernels {
namespace {

using model::Row;
using timeline::Timeline;

// The model's class is the outermost one with most of the GPU time, which a draft model or an encoder has not.
constexpr double kLeastModelShare = 0.5;
constexpr std::size_t kChainNameWidth = 36;

Sourcing CountSourcing(const Timeline& timeline) {
  Sourcing sourcing;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    const timeline::Work& work = timeline.work[row];
    const model::GpuEvent& event = timeline.trace->gpu[row];
    const bool sourced = timeline.sources[work.source].has_site();
    sourcing.sourced[sourced ? static_cast<std::size_t>(work.attribution) : 0] += event.duration;
    if (!sourced && work.in_graph) sourcing.unsourced_in_graphs += event.duration;
    if (!sourced && event.call == model::kNoRow) sourcing.unsourced_without_launch += event.duration;
  }
  return sourcing;
}

std::string Architecture(const Timeline& timeline, Nanos total) {
  std::vector<Nanos> by_source(timeline.sources.size());
  for (Row row = 0; row < timeline.work.size(); ++row) {
    by_source[timeline.work[row].source] += timeline.trace->gpu[row].duration;
  }
  std::map<std::string_view, Nanos> by_class;
  for (Row source = 0; source < by_source.size(); ++source) {
    const std::string_view module = timeline.sources[source].module;
    if (Contains(module, "/")) by_class[module.substr(0, module.find('/'))] += by_source[source];
  }
  for (const auto& [name, time] : by_class) {
    if (Share(time, total) > kLeastModelShare) return std::string(name);
  }
  return "";
}

// Each step has the time up to the next.
std::vector<timeline::HostTime> OperatorTable(const Timeline& timeline, const std::vector<Row>& steps, bool frames) {
  const auto [start, end] = timeline::Extent(*timeline.trace);
  std::vector<timeline::Window> windows;
  for (Row thread = 0; thread < timeline.trace->threads.size(); ++thread) {
    for (const Row step : steps) {
      windows.push_back({thread, step == 0 ? start : timeline.steps[step].host_start,
                         step + 1 == timeline.steps.size() ? end : timeline.steps[step + 1].host_start});
    }
  }
  return frames ? HostTimeIn(timeline, windows) : OperatorTimeIn(timeline, windows);
}

void Tabulate(const Timeline& timeline, const catalog::Catalog& catalog, const Concurrency& concurrency,
              std::vector<Row> events, StageTables& tables) {
  std::sort(events.begin(), events.end());
  model::Coverage busy;
  for (const Row row : events) {
    tables.total += timeline.trace->gpu[row].duration;
    busy.Add(timeline.trace->gpu[row].start, timeline.trace->gpu[row].end());
  }
  tables.busy = busy.total();
  tables.categories = TimeByCategory(timeline, events);
  tables.kernels = KernelTable(timeline, events);
  tables.overlap = OverlapTable(timeline, catalog, concurrency, events);
  if (!tables.outside_steps) tables.fusion = FusionTable(timeline, catalog, events);
}

}  // namespace

Result MakeTables(const Timeline& timeline, const catalog::Catalog& catalog) {
  const model::Trace& trace = *timeline.trace;
  Result result{
      .events = std::ssize(trace.gpu), .streams = std::ssize(trace.streams), .sourcing = CountSourcing(timeline)};
  model::Coverage busy;
  std::vector<Row> outside;
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    result.total += trace.gpu[row].duration;
    busy.Add(trace.gpu[row].start, trace.gpu[row].end());
    if (timeline.work[row].step == model::kNoRow) outside.push_back(row);
  }
  result.busy = busy.total();
  result.extent = trace.gpu.empty() ? 0 : busy.until() - trace.gpu.front().start;
  result.architecture = Architecture(timeline, result.total);
  result.operators_are_frames = std::all_of(trace.threads.begin(), trace.threads.end(),
                                            [](const model::Thread& thread) { return thread.operators.empty(); });

  const Concurrency concurrency(trace);
  for (const auto& [stage, steps] : StepsByStage(timeline)) {
    StageTables& tables = result.stages.emplace_back(StageTables{.stage = stage});
    if (timeline.has_steps()) tables.steps = std::ssize(steps);
    std::vector<Row> events;
    for (const Row step : steps) {
      events.insert(events.end(), timeline.steps[step].events.begin(), timeline.steps[step].events.end());
      if (timeline.steps[step].load.speculative) ++tables.speculative_steps;
    }
    Tabulate(timeline, catalog, concurrency, std::move(events), tables);
    if (!trace.gpu.empty()) continue;
    tables.operators = OperatorTable(timeline, steps, result.operators_are_frames);
    for (const timeline::HostTime& row : tables.operators) tables.total += row.self;
  }
  if (!outside.empty()) {
    Tabulate(timeline, catalog, concurrency, std::move(outside),
             result.stages.emplace_back(StageTables{.outside_steps = true}));
  }
  return result;
}

std::string DescribeChain(const FusionRow& row, std::size_t most) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < std::min(most, row.labels.size()); ++i) {
    // ATen's kernels are told apart by their first argument, others by their names.
    const std::string& label = row.labels[i];
    const std::size_t open = label.find_first_of("<(");
    const bool generic = open != label.npos && Contains(label.substr(0, open), "elementwise_kernel");
    const std::string name =
        generic ? label.substr(open + 1, label.find_first_of(",>", open) - open - 1) : label.substr(0, open);
    parts.push_back(Shorten(Trim(name.empty() ? label : name), kChainNameWidth));
  }
  if (row.labels.size() > most) parts.push_back(std::to_string(row.labels.size() - most) + " more");
  return Join(parts, " → ");
}

}  // namespace stepscope::kernels
