#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope {

// An RE2 expression that may match anywhere in a text. Each byte counts as one character, so invalid UTF-8 cannot hide
// a match. It is compiled on first use, because one command needs few of our patterns. It is thread-safe.
class Pattern {
 public:
  enum class Case : std::uint8_t { kSensitive, kIgnored };
  using Groups = std::map<std::string, std::string, std::less<>>;

  // An empty pattern matches nothing, and no pattern matches an empty text.
  Pattern() = default;
  explicit Pattern(std::string expression, Case letter_case = Case::kSensitive);

  bool empty() const { return state_ == nullptr; }
  std::string_view expression() const;
  // Returns "" if the expression is valid. Matching with an invalid one throws std::logic_error.
  std::string Error() const;

  bool FoundIn(std::string_view text) const;
  // Returns the named groups that captured text in the first match.
  std::optional<Groups> Match(std::string_view text) const;
  bool HasGroup(const std::string& name) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace stepscope
