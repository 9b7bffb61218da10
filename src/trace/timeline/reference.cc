#include "trace/timeline/reference.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "knowledge/catalog/label.h"
#include "knowledge/engines/file_name.h"

namespace stepscope::timeline {
namespace {

using model::CallKind;

// Returns a graph's batch size from the range around its capture ("capture_32_DECODE"), else from the file's name, else
// from the rows of its first matmul.
std::optional<std::int64_t> GraphSize(const Timeline& timeline, const model::Call& begin,
                                      const Reference::Pass& graph) {
  const model::Trace& trace = *timeline.trace;
  for (const model::Span& span : trace.threads[begin.thread].annotations) {
    if (span.start > begin.start) break;
    const auto size = span.end() >= begin.start ? engines::GraphSizeInRange(trace[span.name]) : std::nullopt;
    if (size) return size;
  }
  if (const auto size = engines::GraphSizeInFileName(std::filesystem::path(trace.path).filename().string()))
    return size;
  for (const Reference::Launch& launch : graph.launches) {
    for (Row row = launch.stack; row != kNoRow; row = timeline.tree[row].parent) {
      const std::string_view name = timeline.tree.Text(timeline.tree[row].name);
      if (name != "aten::mm" && name != "aten::linear") continue;
      const std::vector<model::Tensor> tensors = timeline.tree.TensorsOf(timeline.tree[row]);
      return tensors.empty() || tensors[0].dims.empty() ? std::nullopt : std::optional(tensors[0].dims[0]);
    }
  }
  return std::nullopt;
}

// Returns the row in the reference's `kernels` for a name.
using KernelRow = std::function<Row(model::NameId name, bool is_transfer)>;

std::vector<Reference::Pass> CapturedGraphs(const Timeline& timeline, const KernelRow& kernel_row) {
  const std::vector<model::Call>& calls = timeline.trace->calls;
  std::vector<Reference::Pass> graphs;
  Row begin = kNoRow;
  Nanos launching_until = INT64_MIN;
  Reference::Pass graph;
  for (Row row = 0; row < calls.size(); ++row) {
    const model::Call& call = calls[row];
    const CallKind kind = timeline.call_kinds[row];
    const bool copy = kind == CallKind::kMemcpy || kind == CallKind::kMemset;
    if (kind == CallKind::kBeginCapture) {
      begin = row;
      graph = {};
    } else if (begin == kNoRow || call.thread != calls[begin].thread) {
      continue;
    } else if (kind == CallKind::kEndCapture) {
      graph.size = GraphSize(timeline, calls[begin], graph);
      graphs.push_back(std::exchange(graph, {}));
      begin = kNoRow;
    } else if ((copy || kind == CallKind::kKernelLaunch) && call.gpu_events == 0 && call.start >= launching_until) {
      const Row kernel = call.kernel == model::NameId::kNone ? kNoRow : kernel_row(call.kernel, false);
      graph.launches.push_back({kernel, timeline.call_stacks[row], copy});
      launching_until = call.end();  // A driver launch inside this call is the same graph node.
    }
  }
  return graphs;
}

std::vector<Reference::Pass> DistinctEagerSteps(const Timeline& timeline, const KernelRow& kernel_row) {
  std::vector<Reference::Pass> steps;
  std::set<std::vector<Row>> seen;
  for (const Step& step : timeline.steps) {
    Reference::Pass pass{.size = step.load.tokens, .stage = step.load.stage};
    std::vector<Row> stacks;
    for (const Row row : InLaunchOrder(timeline, step)) {
      const Row stack = timeline.work[row].stack;
      const Kernel& kernel = timeline.KernelOf(row);
      if (stack == kNoRow) continue;
      pass.launches.push_back({kernel_row(timeline.trace->gpu[row].name, kernel.is_transfer), stack, IsCopy(kernel)});
      stacks.push_back(stack);
    }
    if (!stacks.empty() && seen.insert(std::move(stacks)).second) steps.push_back(std::move(pass));
  }
  return steps;
}

}  // namespace

Reference MakeReference(Timeline timeline, const catalog::Catalog& catalog) {
  Reference reference{.path = timeline.trace->path};
  model::PerName<Row> rows;
  const auto kernel_row = [&](model::NameId id, bool is_transfer) {
    return rows.Get(id, [&] {
      // The category comes from the name alone, because the replayed kernels that it is compared with have only names.
      const std::string_view name = (*timeline.trace)[id];
      reference.kernels.push_back({std::string(name), catalog::KernelLabel(name),
                                   catalog.Classify({.name = name, .is_transfer = is_transfer})});
      return static_cast<Row>(reference.kernels.size() - 1);
    });
  };
  reference.graphs = CapturedGraphs(timeline, kernel_row);
  reference.steps = DistinctEagerSteps(timeline, kernel_row);
  reference.tree = std::move(timeline.tree);
  return reference;
}

bool IsCopy(const Kernel& kernel) {
  return kernel.is_transfer || kernel.name.starts_with("memcpy") || kernel.name.starts_with("memset") ||
         kernel.name.starts_with("__amd_rocclr_");
}

std::vector<Row> InLaunchOrder(const Timeline& timeline, const Step& step) {
  std::vector<Row> order = step.events;
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  const auto earlier = [&](Row a, Row b) { return gpu[a].call < gpu[b].call; };
  if (!std::is_sorted(order.begin(), order.end(), earlier)) std::stable_sort(order.begin(), order.end(), earlier);
  return order;
}

}  // namespace stepscope::timeline
