#include <algorithm>

#include "trace/timeline/mapping.h"

namespace stepscope::timeline {
namespace {

using ReplayedEvents = std::vector<Row>;
using Candidates = std::vector<Mapper::Pass>;

std::vector<ReplayedEvents> ReplaysOf(const Timeline& timeline, const Step& step) {
  std::map<Row, ReplayedEvents> by_call;
  for (const Row row : step.events) {
    if (timeline.work[row].in_graph) by_call[timeline.trace->gpu[row].call].push_back(row);
  }
  std::vector<ReplayedEvents> replays;
  replays.reserve(by_call.size());
  for (auto& [call, replay] : by_call) replays.push_back(std::move(replay));
  return replays;
}

// Without names, a capture is checked by its length, by where its copies are, and by its matrix products.
bool CouldBe(const Kernel& kernel, const Reference& reference, const Reference::Launch& launch) {
  if (launch.kernel != kNoRow) return reference.kernels[launch.kernel].name == kernel.name;
  if (launch.is_copy != IsCopy(kernel)) return false;
  const Row op = reference.tree.Innermost(launch.stack, Role::kOperator);
  const std::string_view name = op == kNoRow ? "" : reference.tree.Text(reference.tree[op].name);
  if (name != "aten::mm" && name != "aten::addmm" && name != "aten::bmm") return true;
  // A product may also copy or scale its operands, or be a kernel that we do not know.
  using catalog::Category;
  return kernel.category == Category::kGemm || kernel.category == Category::kMemory ||
         kernel.category == Category::kElementwise || kernel.category == Category::kOther;
}

bool Fits(const Timeline& timeline, const ReplayedEvents& replay, const Mapper::Pass& graph) {
  const std::vector<Reference::Launch>& launches = graph.pass->launches;
  if (launches.size() != replay.size()) return false;
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  for (std::size_t i = 0; i < replay.size(); ++i) {
    // Nodes on several streams need not start in the order of their capture, and only names could show that they did.
    const bool unordered =
        launches[i].kernel == kNoRow && !launches[i].is_copy && gpu[replay[i]].stream != gpu[replay[0]].stream;
    if (unordered || !CouldBe(timeline.KernelOf(replay[i]), *graph.reference, launches[i])) return false;
  }
  return true;
}

// Engines pad a batch to the next size that they captured, which is under twice its own, or a few more for the
// smallest.
bool IsPaddedSizeOf(std::int64_t size, std::int64_t wanted) {
  constexpr std::int64_t kSmallPadding = 4;
  return size >= wanted && size < 2 * wanted + kSmallPadding;
}

// Keeps those of one size: the smallest that holds the step, else the largest. Returns whether their shapes apply.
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

std::vector<std::string_view> OperatorsOf(const Mapper::Pass& graph) {
  std::vector<std::string_view> names;
  const CallTree& tree = graph.reference->tree;
  for (const Reference::Launch& launch : graph.pass->launches) {
    const Row op = tree.Innermost(launch.stack, Role::kOperator);
    names.push_back(op == kNoRow ? "" : tree.Text(tree[op].name));
  }
  return names;
}

}  // namespace

void Mapper::MapByPosition() {
  if (graphs_.empty()) return;
  std::map<std::vector<Row>, Candidates> fitting;  // By a replay's kernels.
  for (const Step& step : timeline_.steps) {
    // Piecewise graphs repeat for each layer. Replays that fit the same captures take them in order.
    struct Group {
      Candidates candidates;
      bool shapes_apply = false;
      std::vector<ReplayedEvents> replays;
    };
    std::map<const Reference::Pass*, Group> groups;
    for (ReplayedEvents& replay : ReplaysOf(timeline_, step)) {
      std::vector<Row> kernels;
      for (const Row row : replay) kernels.push_back(timeline_.work[row].kernel);
      const auto [entry, fresh] = fitting.try_emplace(std::move(kernels));
      if (fresh) {
        std::copy_if(graphs_.begin(), graphs_.end(), std::back_inserter(entry->second),
                     [&](const Pass& graph) { return Fits(timeline_, replay, graph); });
      }
      if (entry->second.empty()) continue;
      Candidates candidates = entry->second;
      const bool shapes_apply = NarrowToSize(candidates, step.load.tokens ? step.load.tokens : step.load.batch);
      Group& group = groups.try_emplace(candidates.front().pass, Group{candidates, shapes_apply}).first->second;
      group.replays.push_back(std::move(replay));
    }

    for (const auto& [first, group] : groups) {
      const Candidates& candidates = group.candidates;
      const bool in_order = group.replays.size() % candidates.size() == 0;
      const auto differs = [&](const Pass& graph) { return OperatorsOf(graph) != OperatorsOf(candidates.front()); };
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
