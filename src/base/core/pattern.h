#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope {

// An RE2 expression, searched for anywhere in a text. Each byte is a character, so invalid UTF-8 hides nothing. It is
// compiled when first used, since one command needs few of our patterns. Thread-safe.
class Pattern {
 public:
  enum class Case : std::uint8_t { kSensitive, kIgnored };
  using Groups = std::map<std::string, std::string, std::less<>>;

  // An empty pattern is found nowhere, and no pattern is found in an empty text.
  Pattern() = default;
  explicit Pattern(std::string expression, Case letter_case = Case::kSensitive);

  bool empty() const { return state_ == nullptr; }
  std::string_view expression() const;
  // What is wrong with the expression; empty where nothing is. Using a wrong one throws std::logic_error.
  std::string Error() const;

  bool FoundIn(std::string_view text) const;
  // The named groups that took part in the first match.
  std::optional<Groups> Match(std::string_view text) const;
  bool HasGroup(const std::string& name) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace stepscope
