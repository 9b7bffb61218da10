#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::logs {

// Returns whether `part` is at this position. For a few words of text, this is faster than a call of memcmp.
inline bool HasTextAt(std::string_view text, std::size_t at, std::string_view part) {
  constexpr std::size_t kWord = 8;
  if (at + part.size() > text.size()) return false;
  const auto differs = [&](std::size_t i) { return std::memcmp(text.data() + at + i, part.data() + i, kWord) != 0; };
  if (part.size() < kWord) return std::memcmp(text.data() + at, part.data(), part.size()) == 0;
  for (std::size_t i = 0; i + kWord < part.size(); i += kWord) {
    if (differs(i)) return false;
  }
  return !differs(part.size() - kWord);
}

// Finds the first of several keywords in a text, without looking at every position.
//
// If the shortest keyword has n bytes, every occurrence of a keyword covers one of the four-byte groups that begin
// n - 3 bytes apart. So only those groups are looked up, in a hash table of the groups near each keyword's start.
class KeywordSet {
 public:
  struct Hit {
    std::size_t keyword = 0;  // Its index.
    std::size_t position = 0;
  };

  // Each keyword must have at least four bytes.
  explicit KeywordSet(std::vector<std::string> keywords);

  std::optional<Hit> Find(std::string_view text) const;

 private:
  struct Group {
    std::size_t keyword = 0, offset = 0;
  };

  std::vector<std::string> keywords_;
  std::size_t stride_ = 0;
  std::vector<std::uint16_t> table_;        // For each hash, an index into `groups_`, or 0.
  std::vector<std::vector<Group>> groups_;  // In each list, the largest offset comes first.
};

}  // namespace stepscope::logs
