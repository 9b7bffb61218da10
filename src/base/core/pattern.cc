#include "base/core/pattern.h"

#include <re2/re2.h>

#include <mutex>
#include <stdexcept>
#include <vector>

namespace stepscope {

class Pattern::State {
 public:
  State(std::string expression, Case letter_case) : expression_(std::move(expression)), case_(letter_case) {}

  const std::string& expression() const { return expression_; }

  const RE2& Compiled() {
    std::call_once(once_, [this] {
      RE2::Options options(RE2::Latin1);
      options.set_case_sensitive(case_ == Case::kSensitive);
      options.set_never_capture(true);  // Named groups still capture.
      options.set_log_errors(false);
      compiled_.emplace(expression_, options);
    });
    return *compiled_;
  }

  const RE2& Checked() {
    if (!Compiled().ok()) throw std::logic_error("bad pattern " + expression_);
    return *compiled_;
  }

 private:
  const std::string expression_;
  const Case case_;
  std::once_flag once_;
  std::optional<RE2> compiled_;
};

Pattern::Pattern(std::string expression, Case letter_case) {
  if (!expression.empty()) state_ = std::make_shared<State>(std::move(expression), letter_case);
}

std::string_view Pattern::expression() const { return state_ ? std::string_view(state_->expression()) : ""; }

std::string Pattern::Error() const { return state_ ? state_->Compiled().error() : ""; }

bool Pattern::FoundIn(std::string_view text) const {
  return state_ && !text.empty() && RE2::PartialMatch({text.data(), text.size()}, state_->Checked());
}

std::optional<Pattern::Groups> Pattern::Match(std::string_view text) const {
  if (!FoundIn(text)) return std::nullopt;
  const RE2& compiled = state_->Checked();
  std::vector<re2::StringPiece> pieces(compiled.NumberOfCapturingGroups() + 1);
  compiled.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, pieces.data(),
                 static_cast<int>(pieces.size()));
  Groups groups;
  for (const auto& [name, index] : compiled.NamedCapturingGroups()) {
    if (!pieces[index].empty()) groups[name] = std::string(pieces[index].data(), pieces[index].size());
  }
  return groups;
}

bool Pattern::HasGroup(const std::string& name) const {
  return state_ && state_->Checked().NamedCapturingGroups().contains(name);
}

}  // namespace stepscope
