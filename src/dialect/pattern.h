#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace stepscope::dialect {

using Groups = std::map<std::string, std::string, std::less<>>;

// A regular expression from our own resources. An empty one matches nothing.
class Pattern {
 public:
  Pattern() = default;
  explicit Pattern(const std::string& expression);

  bool Matches(std::string_view text) const;
  // The named groups that took part in the match.
  std::optional<Groups> Match(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace stepscope::dialect
