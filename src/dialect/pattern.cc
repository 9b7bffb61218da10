#include "dialect/pattern.h"

#include <re2/re2.h>

#include <stdexcept>
#include <vector>

namespace stepscope::dialect {

Pattern::Pattern(const std::string& expression) {
  if (expression.empty()) return;
  compiled_ = std::make_shared<RE2>(expression);
  if (!compiled_->ok()) throw std::logic_error("bad pattern " + expression);
}

bool Pattern::Matches(std::string_view text) const {
  return compiled_ != nullptr && RE2::PartialMatch({text.data(), text.size()}, *compiled_);
}

std::optional<Groups> Pattern::Match(std::string_view text) const {
  if (!Matches(text)) return std::nullopt;
  std::vector<re2::StringPiece> pieces(compiled_->NumberOfCapturingGroups() + 1);
  compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, pieces.data(),
                   static_cast<int>(pieces.size()));
  Groups groups;
  for (const auto& [name, index] : compiled_->NamedCapturingGroups()) {
    if (!pieces[index].empty()) groups[name] = std::string(pieces[index].data(), pieces[index].size());
  }
  return groups;
}

}  // namespace stepscope::dialect
