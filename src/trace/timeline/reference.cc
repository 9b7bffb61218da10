#include "trace/timeline/reference.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "knowledge/catalog/label.h"
#include "knowledge/engines/file_name.h"

namespace stepscope::timeline {
namespace {

using model::CallKind;

// From the capture's label ("capture_32_DECODE"), else the file's name, else the rows of its first matrix product.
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

class ReferenceMaker {
 public:
  ReferenceMaker(Timeline timeline, const catalog::Catalog& catalog)
      : trace_(*timeline.trace), catalog_(catalog), timeline_(std::move(timeline)) {}

  Reference Make() {
    reference_.path = trace_.path;
    AddGraphs();
    AddSteps();
    reference_.tree = std::move(timeline_.tree);
    return std::move(reference_);
  }

 private:
  // By name alone, as the kernels that it is compared with have nothing else.
  Row KernelRow(model::NameId name, bool is_transfer) {
    return kernel_rows_.Get(name, [&] {
      reference_.kernels.push_back({std::string(trace_[name]), catalog::KernelLabel(trace_[name]),
                                    catalog_.Classify({.name = trace_[name], .is_transfer = is_transfer})});
      return static_cast<Row>(reference_.kernels.size() - 1);
    });
  }

  void AddGraphs() {
    Row begin = kNoRow;
    Nanos launching_until = INT64_MIN;
    Reference::Pass graph;
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      const model::Call& call = trace_.calls[row];
      const CallKind kind = timeline_.call_kinds[row];
      const bool copy = kind == CallKind::kMemcpy || kind == CallKind::kMemset;
      if (kind == CallKind::kBeginCapture) {
        begin = row;
        graph = {};
      } else if (begin == kNoRow || call.thread != trace_.calls[begin].thread) {
        continue;
      } else if (kind == CallKind::kEndCapture) {
        graph.size = GraphSize(timeline_, trace_.calls[begin], graph);
        reference_.graphs.push_back(std::exchange(graph, {}));
        begin = kNoRow;
      } else if ((copy || kind == CallKind::kKernelLaunch) && call.gpu_events == 0 && call.start >= launching_until) {
        const Row kernel = call.kernel == model::NameId::kNone ? kNoRow : KernelRow(call.kernel, false);
        graph.launches.push_back({kernel, timeline_.call_stacks[row], copy});
        launching_until = call.end();  // A driver launch inside this one is the same node.
      }
    }
  }

  void AddSteps() {
    std::set<std::vector<Row>> seen;
    for (const Step& step : timeline_.steps) {
      Reference::Pass pass{.size = step.load.tokens, .stage = step.load.stage};
      std::vector<Row> stacks;
      for (const Row row : InLaunchOrder(timeline_, step)) {
        const Work& work = timeline_.work[row];
        const Kernel& kernel = timeline_.KernelOf(row);
        if (work.stack == kNoRow) continue;
        pass.launches.push_back({KernelRow(trace_.gpu[row].name, kernel.is_transfer), work.stack, IsCopy(kernel)});
        stacks.push_back(work.stack);
      }
      if (!stacks.empty() && seen.insert(std::move(stacks)).second) reference_.steps.push_back(std::move(pass));
    }
  }

  const model::Trace& trace_;
  const catalog::Catalog& catalog_;
  Timeline timeline_;
  Reference reference_;
  model::PerName<Row> kernel_rows_;
};

}  // namespace

Reference MakeReference(Timeline timeline, const catalog::Catalog& catalog) {
  return ReferenceMaker(std::move(timeline), catalog).Make();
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
