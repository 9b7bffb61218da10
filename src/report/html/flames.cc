#include <algorithm>
#include <map>
#include <tuple>

#include "base/core/text.h"
#include "report/html/detail.h"

namespace stepscope::html {
namespace {

constexpr std::size_t kMostFlameNodes = 4000;

using Path = std::vector<NameId>;

class FlameBuilder {
 public:
  void Add(const Path& path, NameId kernel, catalog::Category category, Nanos time) {
    Row parent = kNoRow;
    for (const NameId name : path) parent = Child({parent, name, std::nullopt, time});
    Child({parent, kernel, category, time});
  }

  std::vector<FlameNode> Finish() {
    Prune(nodes_, kMostFlameNodes);
    return std::move(nodes_);
  }

 private:
  Row Child(const FlameNode& node) {
    const auto [entry, is_new] = rows_.try_emplace({node.parent, node.name, node.category}, nodes_.size());
    if (is_new) {
      nodes_.push_back(node);
    } else {
      nodes_[entry->second].total += node.total;
    }
    return entry->second;
  }

  std::vector<FlameNode> nodes_;
  std::map<std::tuple<Row, NameId, std::optional<catalog::Category>>, Row> rows_;
};

Path ModulePath(const timeline::Source& source, timeline::CallTree& names) {
  Path path;
  if (source.module.empty()) {
    path.push_back(names.Intern("(no module known)"));
  } else {
    for (const std::string_view type : Split(source.module, '/')) path.push_back(names.Intern(type));
  }
  if (!source.inner_operator.empty()) path.push_back(names.Intern(source.inner_operator));
  return path;
}

// Modules are left to the other graph: their numbers would part the layers.
Path StackPath(const timeline::CallTree& tree, Row stack, const timeline::Source& source, timeline::CallTree& names,
               model::PerName<NameId>& locations) {
  Path path;
  for (Row row = stack; row != kNoRow; row = tree[row].parent) {
    const NameId frame = tree[row].name;
    if (tree[row].role == timeline::Role::kOwn)
      path.push_back(locations.Get(frame, [&] { return names.Intern(timeline::Location(tree.Text(frame))); }));
  }
  if (path.empty()) {
    if (!source.location.empty()) path.push_back(names.Intern(source.location));
    path.push_back(names.Intern("(no stack known)"));
  }
  std::reverse(path.begin(), path.end());
  if (!source.inner_operator.empty()) path.push_back(names.Intern(source.inner_operator));
  return path;
}

}  // namespace

void AddFlames(const timeline::Timeline& timeline, Detail& detail) {
  std::map<Stage, std::map<std::tuple<Row, Row, Row>, Nanos>> times;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    const timeline::Work& work = timeline.work[row];
    const Stage stage = work.step == kNoRow ? Stage::kOther : timeline.steps[work.step].load.stage;
    times[stage][{work.kernel, work.source, work.stack}] += timeline.trace->gpu[row].duration;
  }
  model::PerName<NameId> locations;
  for (const auto& [stage, launches] : times) {
    FlameBuilder by_module, by_stack;
    for (const auto& [key, time] : launches) {
      const timeline::Kernel& kernel = timeline.kernels[std::get<0>(key)];
      const timeline::Source& source = timeline.sources[std::get<1>(key)];
      const NameId label = detail.tree.Intern(kernel.label);
      by_module.Add(ModulePath(source, detail.tree), label, kernel.category, time);
      by_stack.Add(StackPath(timeline.tree, std::get<2>(key), source, detail.tree, locations), label, kernel.category,
                   time);
    }
    detail.flames.push_back({stage, by_module.Finish(), by_stack.Finish()});
  }
}

}  // namespace stepscope::html
