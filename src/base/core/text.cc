#include "base/core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace stepscope {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// Removes one code point, or one invalid byte, from the front of a text that is not empty.
char32_t TakeCodePoint(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const std::size_t tail = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < tail) return kReplacement;
  char32_t value = lead & (0x3F >> tail);
  for (const char byte : text.substr(0, tail)) {
    if (!IsContinuation(byte)) return kReplacement;
    value = value << 6 | (byte & 0x3F);
  }
  constexpr char32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  if (value < kLeast[tail] || value > 0x10FFFF || (value >= 0xD800 && value < 0xE000)) return kReplacement;
  text.remove_prefix(tail);
  return value;
}

std::size_t OffsetOfCodePoint(std::string_view text, std::size_t index) {
  std::string_view rest = text;
  for (; index > 0 && !rest.empty(); --index) TakeCodePoint(rest);
  return text.size() - rest.size();
}

}  // namespace

std::string Lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c;
  return out;
}

std::string_view Trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at; (at = text.find(separator)) != text.npos; text.remove_prefix(at + 1)) {
    parts.push_back(text.substr(0, at));
  }
  parts.push_back(text);
  return parts;
}

std::string Replaced(std::string_view text, std::string_view each, std::string_view with) {
  std::string out;
  for (std::size_t at; (at = text.find(each)) != text.npos; text.remove_prefix(at + each.size()))
    out.append(text.substr(0, at)).append(with);
  return out.append(text);
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::string JoinRuns(const std::vector<int>& numbers, std::string_view through) {
  std::vector<std::string> parts;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    parts.push_back(first == last ? std::to_string(numbers[first])
                                  : fmt::format("{}{}{}", numbers[first], through, numbers[last]));
  }
  return Join(parts, ", ");
}

void AppendNumber(double value, std::string& out) {
  char digits[32];
  const bool whole = std::abs(value) < 9e18 && value == static_cast<double>(static_cast<std::int64_t>(value));
  const auto end = whole ? std::to_chars(digits, std::end(digits), static_cast<std::int64_t>(value))
                         : std::to_chars(digits, std::end(digits), value);
  out.append(digits, end.ptr);
}

void AppendUtf8(char32_t code_point, std::string& out) {
  const int tail = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  constexpr unsigned kLead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLead[tail] | code_point >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3F));
}

std::string ValidUtf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) AppendUtf8(TakeCodePoint(text), out);
  return out;
}

std::string Printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const char32_t c = TakeCodePoint(text);
    const bool reorders = (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    if (c == '\n') {
      out += "\\n";
    } else if (c < 0x20 || (c >= 0x7F && c < 0xA0)) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned>(c));
    } else if (reorders) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      AppendUtf8(c, out);
    }
  }
  return out;
}

std::size_t DisplayWidth(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuation);
}

std::string Shorten(std::string_view text, std::size_t width) {
  const std::size_t length = DisplayWidth(text);
  if (length <= width) return std::string(text);
  if (width == 0) return {};
  const std::size_t tail = (width - 1) * 2 / 5;
  return fmt::format("{}…{}", text.substr(0, OffsetOfCodePoint(text, width - 1 - tail)),
                     text.substr(OffsetOfCodePoint(text, length - tail)));
}

std::string ShellQuote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return std::string(word);
  std::string out = "'";
  for (const char c : word) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

}  // namespace stepscope
