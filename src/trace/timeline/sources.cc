#include "trace/timeline/sources.h"

#include <string>

namespace stepscope::timeline {

Row SourceTable::Add(const Source& source) {
  const auto [entry, is_new] = rows_.try_emplace(source, sources_.size());
  if (is_new) sources_.push_back(source);
  return entry->second;
}

const SourceTable::Path& SourceTable::PathOf(CallTree& tree, Row stack) {
  // A parent's row is lower than its children's, so its path is computed first.
  while (paths_.size() <= stack) {
    const auto row = static_cast<Row>(paths_.size());
    const CallTree::Node& node = tree[row];
    Path path = node.parent == kNoRow ? Path{} : paths_[node.parent];
    path.source = kNoRow;
    if (node.kind == FrameKind::kOwn) path.own_frame = node.name;
    if (node.kind == FrameKind::kShared) path.shared_frame = node.name;
    if (node.kind == FrameKind::kOperator && node.name != model::NameId::kNone) {
      path.inner_operator = node.name;
      if (path.outer_operator == model::NameId::kNone) path.outer_operator = node.name;
    }
    if (node.kind == FrameKind::kModule) {
      const std::string outer(tree.Text(path.module));
      path.module =
          tree.Intern((outer.empty() ? "" : outer + '/') + std::string(ParseModule(tree.Text(node.name))->type));
    }
    paths_.push_back(path);
  }
  return paths_[stack];
}

Row SourceTable::OfStack(CallTree& tree, Row stack) {
  if (stack == kNoRow) return 0;
  const Path& path = PathOf(tree, stack);
  if (path.source != kNoRow) return path.source;
  const model::NameId site = path.own_frame != model::NameId::kNone ? path.own_frame : path.shared_frame;
  Source source{tree.Text(path.outer_operator), tree.Text(path.inner_operator), tree.Text(path.module),
                tree.Text(site)};
  if (site != model::NameId::kNone) {
    source.location = locations_.Get(site, [&] { return tree.Text(tree.Intern(Location(source.frame))); });
  }
  return paths_[stack].source = Add(source);
}

Source CommonParts(const Source& a, const Source& b) {
  Source common;
  for (const auto part :
       {&Source::outer_operator, &Source::inner_operator, &Source::module, &Source::frame, &Source::location}) {
    if (a.*part == b.*part) common.*part = a.*part;
  }
  for (int count = 2; count > 0 && common.module.empty(); --count) {
    if (ModuleTail(a.module, count) == ModuleTail(b.module, count)) common.module = ModuleTail(a.module, count);
  }
  return common;
}

std::string_view ModuleTail(std::string_view module, int count) {
  std::size_t at = module.size();
  while (count-- > 0 && at != module.npos && at > 0) at = module.rfind('/', at - 1);
  return at == module.npos || module.empty() ? module : module.substr(at + 1);
}

}  // namespace stepscope::timeline
