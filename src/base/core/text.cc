#include "base/core/text.h"

#include <fmt/format.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>

namespace stepscope {
namespace {

// Whether a code point ends a line or changes the direction of the text after it.
bool ChangesLayout(char32_t c) { return (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069); }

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
  return fmt::to_string(fmt::join(parts, separator));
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

void AppendUtf8(char32_t code_point, std::string& out) { utf8::unchecked::append(code_point, std::back_inserter(out)); }

std::string ValidUtf8(std::string_view text) {
  if (utf8::is_valid(text.begin(), text.end())) return std::string(text);
  std::string out;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(out));
  return out;
}

std::string Printable(std::string_view text) {
  const std::string valid = ValidUtf8(text);
  std::string out;
  for (auto at = valid.begin(); at != valid.end();) {
    const unsigned c = utf8::unchecked::next(at);
    if (c == '\n') {
      out += "\\n";
    } else if (c < 0x20 || (c >= 0x7F && c < 0xA0)) {
      out += fmt::format("\\x{:02x}", c);
    } else if (ChangesLayout(c)) {
      out += fmt::format("\\u{:04x}", c);
    } else {
      AppendUtf8(c, out);
    }
  }
  return out;
}

std::size_t DisplayWidth(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string Shorten(std::string_view text, std::size_t width) {
  std::string valid = ValidUtf8(text);
  if (DisplayWidth(valid) <= width) return valid;
  if (width == 0) return {};
  const auto tail = static_cast<int>((width - 1) * 2 / 5);
  auto cut_begin = valid.begin(), cut_end = valid.end();
  utf8::advance(cut_begin, static_cast<int>(width) - 1 - tail, valid.end());
  utf8::advance(cut_end, -tail, valid.begin());
  return valid.replace(cut_begin, cut_end, "…");
}

std::string ShellQuote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return std::string(word);
  return "'" + Replaced(word, "'", "'\\''") + "'";
}

}  // namespace stepscope
