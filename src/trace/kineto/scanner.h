#pragma once

#include <cstddef>
#include <string_view>

#include "trace/kineto/tokens.h"

namespace stepscope::kineto {

enum class Scan { kDone, kDamaged, kIncomplete };

inline constexpr int kDeepestNesting = 256;

// Walks JSON as profilers write it: with bare words such as inf, missing values, trailing commas and raw control
// characters. A text that ends too soon is always kIncomplete, so no verdict depends on where a chunk was cut.
class Scanner {
 public:
  // With `loose_quotes`, a quote ends a string only where JSON could go on after it.
  Scanner(std::string_view text, std::size_t at, bool loose_quotes) : text_(text), at_(at), loose_(loose_quotes) {}

  std::size_t at() const { return at_; }
  // The next byte after white space; false at the end.
  bool Peek(char& next);
  void Skip() { ++at_; }

  // A missing value gives an empty token. Throws model::LimitExceeded past kDeepestNesting.
  Scan Value(std::string_view& token, int depth);
  // An event's name, which ends at `", "pid":` whatever it holds.
  Scan NameUpToPid(std::string_view& token);

  // At an opening brace. `member(key)` reads each value and returns how that went.
  template <typename Member>
  Scan Object(Member member) {
    Skip();
    return Members(member);
  }

  // The rest of an object.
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

// Past white space and commas.
std::size_t SkipSeparators(std::string_view text, std::size_t at);

// Whether an event seems to start at this brace: its first key is one that events have.
bool LooksLikeEventStart(std::string_view text, std::size_t at);
// The same, where that key is "ph", as the profiler writes it.
bool OpensWithPhase(std::string_view text, std::size_t at);

}  // namespace stepscope::kineto
