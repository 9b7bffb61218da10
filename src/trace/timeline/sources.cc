#include "trace/timeline/sources.h"

#include <string>

namespace stepscope::timeline {

Row SourceTable::Add(const Source& source) {
  const auto [entry, fresh] = rows_.try_emplace(source, sources_.size());
  if (fresh) sources_.push_back(source);
  return entry->second;
}

Row SourceTable::OfStack(CallTree& tree, Row stack) {
  if (stack == kNoRow) return 0;
  if (stack >= of_stack_.size()) of_stack_.resize(tree.size(), kNoRow);
  if (of_stack_[stack] != kNoRow) return of_stack_[stack];

  Source source;
  std::string module;
  for (Row row = stack; row != kNoRow; row = tree[row].parent) {
    const std::string_view name = tree.Text(tree[row].name);
    if (tree[row].role == Role::kModule) {
      module.insert(0, std::string(ParseModule(name)->type) + (module.empty() ? "" : "/"));
    } else if (tree[row].role == Role::kOperator) {
      source.outer_operator = name;
      if (source.inner_operator.empty()) source.inner_operator = name;
    }
  }
  source.module = tree.Text(tree.Intern(module));
  Row site = tree.Innermost(stack, Role::kOwn);
  if (site == kNoRow) site = tree.Innermost(stack, Role::kShared);
  if (site != kNoRow) {
    source.frame = tree.Text(tree[site].name);
    source.location = locations_.Get(tree[site].name, [&] { return tree.Text(tree.Intern(Location(source.frame))); });
  }
  return of_stack_[stack] = Add(source);
}

Source Common(const Source& a, const Source& b) {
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
