#pragma once

#include <cstddef>
#include <string_view>

#include "trace/kineto/tokens.h"

namespace stepscope::kineto {

enum class Scan { kDone, kDamaged, kIncomplete };

inline constexpr int kMaxNesting = 256;

// Scans JSON as profilers really write it, with bare words such as inf, missing values, trailing commas and raw control
// characters. Text that ends too soon is always kIncomplete, so no result depends on where a chunk was cut.
class Scanner {
 public:
  // With `loose_quotes`, a quote ends a string only if valid JSON could follow it.
  Scanner(std::string_view text, std::size_t at, bool loose_quotes) : text_(text), at_(at), loose_(loose_quotes) {}

  std::size_t at() const { return at_; }
  // Skips white space and gets the next byte. Returns false at the end of the text.
  bool Peek(char& next);
  void Skip() { ++at_; }

  // Scans one value. A missing value gives an empty token. Throws model::LimitExceeded beyond kMaxNesting.
  Scan Value(std::string_view& token, int depth);
  // Scans an event's name up to `", "pid":`, whatever it contains.
  Scan NameUpToPid(std::string_view& token);

  // Scans an object from its opening brace. `member(key)` must scan each value and return the result.
  template <typename Member>
  Scan Object(Member member) {
    Skip();
    return Members(member);
  }

  // Scans the rest of an object.
  template <typename Member>
  Scan Members(Member member) {
    for (bool separated = true;;) {
      char next = 0;
      if (!Peek(next)) return Scan::kIncomplete;
      if (next == '}' || next == ',') {
        Skip();
        if (next == '}') return Scan::kDone;
        separated = true;
        continue;
      }
      std::string_view key;
      if (!separated && !loose_) return Scan::kDamaged;
      if (const Scan scan = Key(key); scan != Scan::kDone) return scan;
      if (const Scan scan = member(key); scan != Scan::kDone) return scan;
      separated = false;
    }
  }

 private:
  Scan Key(std::string_view& key);
  Scan String(bool loose);
  Scan BareWord();
  Scan Array(int depth);
  Scan NestedObject(int depth);

  std::string_view text_;
  std::size_t at_;
  bool loose_;
};

// Returns the position after any white space and commas.
std::size_t SkipSeparators(std::string_view text, std::size_t at);

// Returns whether an object starts here whose first key is one that events have.
bool LooksLikeEventStart(std::string_view text, std::size_t at);
// Returns whether an object starts here whose first key is "ph", as the profiler writes it.
bool OpensWithPhase(std::string_view text, std::size_t at);

}  // namespace stepscope::kineto
