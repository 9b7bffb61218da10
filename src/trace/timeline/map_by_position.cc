#include <algorithm>

#include "trace/timeline/mapping.h"

// Maps a graph replay to the capture of the same graph, assuming that nodes start in the order in which they were
// captured. A capture fits if it has the same number of nodes and each node could be the replayed kernel. Engines
// capture one graph for each batch size, so the step's size selects among the captures that fit.
namespace stepscope::timeline {
namespace {

using ReplayedEvents = std::vector<Row>;
using Candidates = std::vector<Mapper::Pass>;

// Groups a step's replayed events by their graph launch.
std::map<Row, ReplayedEvents> ReplaysOf(const Timeline& timeline, const Step& step) {
  std::map<Row, ReplayedEvents> by_call;
  for (const Row row : step.events) {
    if (timeline.work[row].in_graph) by_call[timeline.trace->gpu[row].call].push_back(row);
  }
  return by_call;
}

std::string_view OperatorOf(const CallTree& tree, Row stack) {
  const Row op = tree.Innermost(stack, FrameKind::kOperator);
  return op == kNoRow ? "" : tree.Text(tree[op].name);
}

// On NVIDIA, a captured launch does not name its kernel. Only the positions of copies and matmuls can be checked then.
bool CouldBe(const Kernel& kernel, const Reference& reference, const Reference::Launch& launch) {
  if (launch.kernel != kNoRow) return reference.kernels[launch.kernel].name == kernel.name;
  if (launch.is_copy != IsCopy(kernel)) return false;
  const std::string_view name = OperatorOf(reference.tree, launch.stack);
  if (name != "aten::mm" && name != "aten::addmm" && name != "aten::bmm") return true;
  // A matmul operator may also copy or scale its operands, or launch an uncategorised kernel.
  using catalog::Category;
  return kernel.category == Category::kGemm || kernel.category == Category::kMemory ||
         kernel.category == Category::kElementwise || kernel.category == Category::kOther;
}

bool Fits(const Timeline& timeline, const ReplayedEvents& replay, const Mapper::Pass& graph) {
  const std::vector<Reference::Launch>& launches = graph.pass->launches;
  if (launches.size() != replay.size()) return false;
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  for (std::size_t i = 0; i < replay.size(); ++i) {
    // Nodes on different streams need not start in capture order, and only their names could confirm that they did.
    const bool unordered =
        launches[i].kernel == kNoRow && !launches[i].is_copy && gpu[replay[i]].stream != gpu[replay[0]].stream;
    if (unordered || !CouldBe(timeline.KernelOf(replay[i]), *graph.reference, launches[i])) return false;
  }
  return true;
}

// Engines pad a batch to the next captured size. That is less than twice the batch, with some slack for small ones.
bool IsPaddedSizeOf(std::int64_t size, std::int64_t wanted) {
  constexpr std::int64_t kSmallPadding = 4;
  return size >= wanted && size < 2 * wanted + kSmallPadding;
}

// Keeps the candidates of one size: the smallest that holds the step, or else the largest. Returns whether their shapes
// apply to the step.
bool NarrowToSize(Candidates& candidates, std::optional<std::int64_t> wanted) {
  const auto size = [](const Mapper::Pass& graph) { return graph.pass->size.value_or(0); };
  const auto rank = [&](const Mapper::Pass& graph) {
    return size(graph) >= wanted.value_or(0) ? std::pair(0, size(graph)) : std::pair(1, -size(graph));
  };
  const Mapper::Pass best =
      *std::min_element(candidates.begin(), candidates.end(), [&](auto& a, auto& b) { return rank(a) < rank(b); });
  const bool one_size = std::erase_if(candidates, [&](const auto& graph) { return size(graph) != size(best); }) == 0;
  if (wanted && best.pass->size) return IsPaddedSizeOf(size(best), *wanted);
  return one_size && best.pass->launches.front().kernel != kNoRow;
}

bool HaveSameOperators(const Mapper::Pass& a, const Mapper::Pass& b) {
  return std::ranges::equal(a.pass->launches, b.pass->launches, [&](const auto& of_a, const auto& of_b) {
    return OperatorOf(a.reference->tree, of_a.stack) == OperatorOf(b.reference->tree, of_b.stack);
  });
}

}  // namespace

void Mapper::MapByPosition() {
  if (graphs_.empty()) return;
  std::map<std::vector<Row>, Candidates> fitting;  // The captures that fit each sequence of replayed kernels.
  for (const Step& step : timeline_.steps) {
    // A piecewise graph has a similar piece for each layer. Replays that fit the same captures are paired with them in
    // order.
    struct Group {
      Candidates candidates;
      bool shapes_apply = false;
      std::vector<ReplayedEvents> replays;
    };
    std::map<const Reference::Pass*, Group> groups;
    for (auto& [call, events] : ReplaysOf(timeline_, step)) {
      std::vector<Row> kernels(events.size());
      std::ranges::transform(events, kernels.begin(), [&](Row row) { return timeline_.work[row].kernel; });
      const auto [entry, is_new] = fitting.try_emplace(std::move(kernels));
      for (const Pass& graph : graphs_) {
        if (is_new && Fits(timeline_, events, graph)) entry->second.push_back(graph);
      }
      if (entry->second.empty()) continue;
      Candidates candidates = entry->second;
      const bool shapes_apply = NarrowToSize(candidates, step.load.tokens ? step.load.tokens : step.load.batch);
      Group& group = groups.try_emplace(candidates.front().pass, Group{candidates, shapes_apply}).first->second;
      group.replays.push_back(std::move(events));
    }

    for (const auto& [first, group] : groups) {
      const Candidates& candidates = group.candidates;
      const bool in_order = group.replays.size() % candidates.size() == 0;
      const auto differs = [&](const Pass& graph) { return !HaveSameOperators(graph, candidates.front()); };
      if (!in_order && std::any_of(candidates.begin(), candidates.end(), differs)) continue;
      for (std::size_t i = 0; i < group.replays.size(); ++i) {
        const Pass& graph = candidates[in_order ? i % candidates.size() : 0];
        for (std::size_t node = 0; node < group.replays[i].size(); ++node) {
          const Row stack = Import(*graph.reference, graph.pass->launches[node].stack);
          Assign(group.replays[i][node], stack, timeline_.sources.OfStack(timeline_.tree, stack),
                 Attribution::kPosition, group.shapes_apply);
        }
      }
    }
  }
}

}  // namespace stepscope::timeline
