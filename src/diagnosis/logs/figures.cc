#include "diagnosis/logs/figures.h"

#include <algorithm>

#include "base/core/text.h"
#include "diagnosis/logs/keyword_set.h"

namespace stepscope::logs {
namespace {

constexpr std::size_t kMaxPairs = 40, kMaxGapBytes = 200;

bool IsDigitAt(std::string_view text, std::size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; }

inline bool BeginsValue(std::string_view text, std::size_t at) {
  return IsDigitAt(text, at) || HasTextAt(text, at, "True") || HasTextAt(text, at, "False");
}

Figure FigureOfKey(const engines::LogLine& format, std::string_view key) {
  if (const auto found = format.keys.find(key); found != format.keys.end()) return found->second;
  for (const auto& [name, figure] : format.keys) {
    if (name.starts_with('*') && key.ends_with(std::string_view(name).substr(1))) return figure;
  }
  return Figure::kIgnored;
}

struct Pair {
  std::string_view key;
  std::size_t value = 0;  // Its position.
};

// Finds the next pair whose value is a number or a truth value. A bracket after the first pair begins another message.
std::optional<Pair> FindPair(std::string_view text, std::size_t from) {
  std::size_t key = from;
  for (std::size_t at = from; at + 1 < std::min(text.size(), from + kMaxGapBytes); ++at) {
    const char c = text[at];
    const bool before_space = text[at + 1] == ' ';
    if (from > 0 && (c == '[' || (c == '(' && at == from))) break;
    if (c == ':' || c == '=' || (c == '/' && before_space)) {
      const std::size_t value = std::min(text.find_first_not_of(' ', at + 1), text.size());
      if (BeginsValue(text, value)) return Pair{Trim(text.substr(key, at - key)), value};
      key = at + 1;
    } else if (c == ',' || c == '|' || (c == '.' && before_space)) {
      key = at + 1;
    }
  }
  return std::nullopt;
}

// Counts the numbers in a list such as "0.9, 0.7, 0.4", whose first has been read, and moves `at` past them.
double ConsumeList(std::string_view text, std::size_t& at) {
  double count = 1;
  for (; text.substr(at).starts_with(", ") && IsDigitAt(text, at + 2); ++count) ConsumeFigure(text, at += 2);
  return count;
}

}  // namespace

void Figures::Add(Figure figure, double value) {
  double& kept = values_[static_cast<std::size_t>(figure)];
  if (!Has(figure)) {
    kept = value;
    present_ |= std::uint64_t{1} << static_cast<int>(figure);
  } else if (figure == Figure::kUsage) {
    kept = std::max(kept, value);
  } else if (figure == Figure::kAlsoWaiting) {
    kept += value;
  }
}

void ReadLabelledFigures(const engines::LogLine& format, std::string_view text, Figures& figures) {
  for (const auto& [label, figure] : format.labels) {
    std::size_t at = text.find(label);
    if (at == text.npos) continue;
    at = std::min(text.find_first_not_of(' ', at + label.size()), text.size());
    if (const double value = ConsumeFigure(text, at); value >= 0) figures.Add(figure, value);
  }
  for (const auto& [unit, figure] : format.units) {
    std::size_t at = text.find(unit);
    if (at == text.npos) continue;
    while (at > 0 && IsDigitAt(text, at - 1)) --at;
    if (const double value = ConsumeFigure(text, at); value >= 0) figures.Add(figure, value);
  }
}

std::size_t PairReader::Read(const engines::LogLine& format, std::string_view text, bool may_be_cut, Figures& figures) {
  std::size_t at = 0;
  for (std::size_t index = 0; index < kMaxPairs && at < text.size(); ++index) {
    if (index < gaps_.size() && HasTextAt(text, at, gaps_[index].text) &&
        BeginsValue(text, at + gaps_[index].text.size())) {
      at += gaps_[index].text.size();
    } else if (const std::optional<Pair> pair = FindPair(text, at)) {
      if (index == gaps_.size()) gaps_.emplace_back();
      gaps_[index].text = text.substr(at, pair->value - at);
      gaps_[index].figure = FigureOfKey(format, pair->key);
      at = pair->value;
    } else {
      break;
    }
    const Figure figure = gaps_[index].figure;
    double value = text[at] == 'T' ? 1 : 0;
    if (IsDigitAt(text, at)) {
      value = ConsumeFigure(text, at);
    } else {
      at += value == 1 ? 4 : 5;
    }
    if (may_be_cut && figure != Figure::kWaiting && (at == text.size() || text.substr(at) == ".")) break;
    if (at < text.size() && text[at] == '%') {
      value /= 100;
      ++at;
    }
    if (figure == Figure::kPositions) value = ConsumeList(text, at);
    if (value >= 0) figures.Add(figure, value);
  }
  return at;
}

}  // namespace stepscope::logs
