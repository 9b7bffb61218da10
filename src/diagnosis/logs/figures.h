#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/engines/log_traits.h"

namespace stepscope::logs {

using engines::Figure;

// The figures of one line. Each is at least 0 and below 10^10.
class Figures {
 public:
  bool Has(Figure figure) const { return (present_ >> static_cast<int>(figure) & 1) != 0; }
  // Returns 0 for a figure that the line lacks.
  double operator[](Figure figure) const { return Has(figure) ? values_[static_cast<std::size_t>(figure)] : 0; }
  std::optional<double> Find(Figure figure) const {
    return Has(figure) ? std::optional((*this)[figure]) : std::nullopt;
  }
  // A figure that is given twice keeps its first value, except as Figure's comments say.
  void Add(Figure figure, double value);
  void Clear() { present_ = 0; }

 private:
  std::uint64_t present_ = 0;
  std::array<double, engines::kFigureCount> values_{};
};

// Parses the unsigned decimal number at `at`, and moves `at` past it. Returns a negative number if there is none. This
// is several times as fast as from_chars, which also has to handle exponents.
[[gnu::always_inline]] inline double ConsumeFigure(std::string_view text, std::size_t& at) {
  constexpr std::size_t kMaxDigits = 10;
  constexpr std::int64_t kMaxScale = 1'000'000;
  const auto digit_at = [text](std::size_t i) { return i < text.size() ? static_cast<unsigned>(text[i] - '0') : 10; };
  std::size_t end = at;
  std::uint64_t digits = 0;
  for (; digit_at(end) < 10; ++end) digits = digits * 10 + digit_at(end);
  const bool is_valid = end > at && end - at <= kMaxDigits;
  std::int64_t scale = 1;
  if (is_valid && digit_at(end + 1) < 10 && text[end] == '.') {
    for (++end; digit_at(end) < 10; ++end) {
      if (scale == kMaxScale) continue;
      digits = digits * 10 + digit_at(end);
      scale *= 10;
    }
  }
  at = end;
  return is_valid ? static_cast<double>(static_cast<std::int64_t>(digits)) / static_cast<double>(scale) : -1;
}

// Adds the figures that follow the format's `labels`, and those that precede its `units`.
void ReadLabelledFigures(const engines::LogLine& format, std::string_view text, Figures& figures);

// Reads the "key: value" pairs of one kind of line, in any order. The lines of one server nearly always have the same
// text between their values, so it remembers those texts, and looks a key up only when the text differs.
class PairReader {
 public:
  // `text` begins at the keyword. If it `may_be_cut`, a value at its very end may lack digits, and is used only if it
  // is a count of waiting requests. Returns the length that was read, since another process's message may follow.
  std::size_t Read(const engines::LogLine& format, std::string_view text, bool may_be_cut, Figures& figures);

 private:
  struct Gap {
    std::string text;  // From the end of one value to the start of the next.
    Figure figure = Figure::kIgnored;
  };

  std::vector<Gap> gaps_;
};

}  // namespace stepscope::logs
