#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "diagnosis/logs/line_formats.h"
#include "diagnosis/logs/stamp.h"
#include "knowledge/engines/console_traits.h"

namespace stepscope::logs {

// The places of the parts of a line's prefixes.
struct PrefixLayout {
  struct Span {
    std::uint32_t start = 0, size = 0;
    std::string_view In(std::string_view line) const { return {line.data() + start, size}; }
  };
  struct FigurePlace {
    engines::Figure figure = engines::Figure::kIgnored;
    std::uint32_t start = 0;
  };

  std::uint32_t output = 0, body = 0;  // Where they start, as in console::Line.
  Span server, process;
  StampLayout written, collected;  // The times that the engine and a collector gave the line.
  std::optional<engines::Level> level;
  bool has_header = false;
  // These two are set only by PrefixCache::Before().
  bool quotes_keyword = false;  // The keyword is inside a string, such as a logged prompt.
  std::array<FigurePlace, 2> figures;
};

// Parses prefixes with the console's patterns, and remembers the results so that few lines need a regular expression.
//
// No pattern depends on the value of a digit, so lines that begin alike, apart from their digits, have the same layout.
// A layout is stored under a 64-bit hash of the prefixes and of enough of the message to show that no further prefix
// follows. Its length is not known in advance, so the table is probed after every eight bytes.
//
// Beyond the console's patterns, it accepts a margin of spaces and ">", and any unknown text before an engine's header.
// A result is valid until the next call.
class PrefixCache {
 public:
  const PrefixLayout& Of(std::string_view line);
  // Returns the layout of the message that has this keyword, which may follow the unfinished line of another process.
  const PrefixLayout& Before(std::string_view line, const FormatHit& keyword);

 private:
  static constexpr int kSlotBits = 11;

  // Returns null if the hash is not in the table.
  const PrefixLayout* Find(std::uint64_t hash) const {
    const std::size_t slot = hash >> (64 - kSlotBits);
    return keys_[slot] == hash && indexes_[slot] != 0 ? &layouts_[indexes_[slot] - 1] : nullptr;
  }
  const PrefixLayout& Store(std::uint64_t hash, const PrefixLayout& layout);

  std::array<std::uint64_t, 1 << kSlotBits> keys_{};
  std::vector<PrefixLayout> layouts_;
  std::array<std::uint16_t, 1 << kSlotBits> indexes_{};  // For each slot, 1 more than its index in `layouts_`, or 0.
  PrefixLayout uncached_;
};

}  // namespace stepscope::logs
