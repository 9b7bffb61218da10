#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/core/text.h"
#include "report/html/detail.h"

namespace stepscope::html {
namespace {

constexpr std::size_t kMaxFlameNodes = 4000;

std::string_view BlockOf(llm::Role role) {
  using enum llm::Role;
  if (role >= kQkv && role <= kAttentionOutput) return "Attention block";
  if (role >= kGateUp && role <= kSharedExperts) return "Feed-forward block";
  return role == kCommunication || role == kGlue ? "Between the GEMMs" : "Before and after the layers";
}

class FlameBuilder {
 public:
  Row Child(Row parent, NameId name, std::optional<catalog::Category> category = {}) {
    const auto [entry, is_new] = rows_.try_emplace({parent, name, category}, nodes_.size());
    if (is_new) nodes_.push_back({parent, name, category});
    return entry->second;
  }

  // Only the leaf gets the time here, so that the cost does not grow with the depth of `caller`. Finish() sums upwards.
  void Add(Row caller, NameId operation, NameId kernel, catalog::Category category, Nanos time) {
    const Row leaf = Child(operation == NameId::kNone ? caller : Child(caller, operation), kernel, category);
    nodes_[leaf].total += time;
  }

  std::vector<FlameNode> Finish() {
    // Children come after their parents.
    for (std::size_t row = nodes_.size(); row-- > 0;) {
      if (nodes_[row].parent != kNoRow) nodes_[nodes_[row].parent].total += nodes_[row].total;
    }
    PruneFlame(nodes_, kMaxFlameNodes);
    return std::move(nodes_);
  }

 private:
  std::vector<FlameNode> nodes_;
  std::map<std::tuple<Row, NameId, std::optional<catalog::Category>>, Row> rows_;
};

// Builds both flame graphs of one stage.
class StageFlameBuilder {
 public:
  StageFlameBuilder(const timeline::CallTree& stacks, timeline::CallTree& names)
      : stacks_(stacks), names_(names), node_of_stack_(stacks.size()) {}

  void Add(const timeline::Kernel& kernel, const timeline::Source& source, Row stack, llm::Role role, Nanos time) {
    const NameId label = names_.Intern(kernel.label);
    const NameId operation = names_.Intern(source.inner_operator);
    by_module_.Add(ModuleNode(source, role), operation, label, kernel.category, time);
    const Row caller = StackNode(stack);
    by_stack_.Add(caller == kNoRow ? StacklessNode(source, role) : caller, operation, label, kernel.category, time);
  }

  StageFlames Finish(Stage stage) { return {stage, by_module_.Finish(), by_stack_.Finish()}; }

 private:
  // Kernels in a graph or a compiled model have no modules, so their roles are shown instead.
  Row ModuleNode(const timeline::Source& source, llm::Role role) {
    if (role != llm::Role::kNone && !Contains(source.module, "/")) {
      const Row block = by_module_.Child(kNoRow, names_.Intern(BlockOf(role)));
      return by_module_.Child(block, names_.Intern(EnumName(role)));
    }
    Row node = kNoRow;
    for (const std::string_view type : Split(source.module.empty() ? "(no module known)" : source.module, '/'))
      node = by_module_.Child(node, names_.Intern(type));
    return node;
  }

  // Module frames are skipped here, because their instance numbers would give each layer its own branch.
  Row StackNode(Row stack) {
    if (stack == kNoRow) return kNoRow;
    std::optional<Row>& known = node_of_stack_[stack];
    if (known) return *known;
    const timeline::CallTree::Node& frame = stacks_[stack];
    known = StackNode(frame.parent);
    if (frame.kind != timeline::FrameKind::kOwn) return *known;
    const auto locate = [&] { return names_.Intern(timeline::Location(stacks_.Text(frame.name))); };
    return known.emplace(by_stack_.Child(*known, locations_.Get(frame.name, locate)));
  }

  Row StacklessNode(const timeline::Source& source, llm::Role role) {
    const Row root = by_stack_.Child(kNoRow, names_.Intern("(no stack known)"));
    if (source.location.empty() && role == llm::Role::kNone) return root;
    return by_stack_.Child(root, names_.Intern(source.location.empty() ? EnumName(role) : source.location));
  }

  const timeline::CallTree& stacks_;
  timeline::CallTree& names_;
  std::vector<std::optional<Row>> node_of_stack_;
  model::PerName<NameId> locations_;
  FlameBuilder by_module_, by_stack_;
};

}  // namespace

void AddFlames(const timeline::Timeline& timeline, Detail& detail) {
  std::map<Stage, std::map<std::tuple<Row, Row, Row, llm::Role>, Nanos>> times;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    const timeline::Work& work = timeline.work[row];
    const Stage stage = work.step == kNoRow ? Stage::kOther : timeline.steps[work.step].load.stage;
    times[stage][{work.kernel, work.source, work.stack, timeline.roles[row]}] += timeline.OwnTime(row);
  }
  for (const auto& [stage, launches] : times) {
    StageFlameBuilder builder(timeline.tree, detail.tree);
    for (const auto& [key, time] : launches) {
      const auto [kernel, source, stack, role] = key;
      builder.Add(timeline.kernels[kernel], timeline.sources[source], stack, role, time);
    }
    detail.flames.push_back(builder.Finish(stage));
  }
}

}  // namespace stepscope::html
