#include "import/tokens.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace stepscope::import {
namespace {

// Small enough that the sum or difference of two times cannot overflow.
constexpr std::uint64_t kLatestTime = 4'500'000'000'000'000'000;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

std::string_view TakeDigits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && IsDigit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool Take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

// The profiler's own spelling, with three decimals: nearly every time in a file.
std::optional<Nanos> ParseThreeDecimals(std::string_view token) {
  if (token.size() < 5 || token.size() > 20 || token[token.size() - 4] != '.') return std::nullopt;
  std::uint64_t value = 0;
  bool digits = true;
  const auto add = [&](std::string_view part) {
    for (const char c : part) {
      digits &= IsDigit(c);
      value = value * 10 + static_cast<unsigned char>(c - '0');
    }
  };
  add({token.data(), token.size() - 4});
  add({token.data() + token.size() - 3, 3});
  return digits && value <= kLatestTime ? std::optional<Nanos>(value) : std::nullopt;
}

std::optional<char32_t> TakeHex(std::string_view& text) {
  unsigned value = 0;
  if (text.size() < 4 || std::from_chars(text.data(), text.data() + 4, value, 16).ptr != text.data() + 4) return {};
  text.remove_prefix(4);
  return value;
}

std::optional<std::string> Unescape(std::string_view raw) {
  std::string out;
  for (std::size_t at; (at = raw.find('\\')) != raw.npos;) {
    out += raw.substr(0, at);
    raw.remove_prefix(at + 1);
    if (Take(raw, 'u')) {
      std::optional<char32_t> unit = TakeHex(raw);
      if (!unit) return std::nullopt;
      std::string_view ahead = raw;
      if (*unit >> 10 == 0xD800 >> 10 && Take(ahead, '\\') && Take(ahead, 'u')) {
        if (const auto low = TakeHex(ahead); low && *low >> 10 == 0xDC00 >> 10) {
          unit = 0x10000 + ((*unit & 0x3FF) << 10 | (*low & 0x3FF));
          raw = ahead;
        }
      }
      AppendUtf8(*unit, out);
      continue;
    }
    const std::size_t which = raw.empty() ? raw.npos : std::string_view("\"\\/bfnrt").find(raw.front());
    if (which == raw.npos) return std::nullopt;
    out += std::string_view("\"\\/\b\f\n\r\t")[which];
    raw.remove_prefix(1);
  }
  return out += raw;
}

}  // namespace

std::optional<Nanos> ParseMicroseconds(std::string_view token) {
  if (const auto usual = ParseThreeDecimals(token)) return usual;
  token = Unquoted(token);
  const bool negative = Take(token, '-');
  const std::string_view whole = TakeDigits(token);
  const std::string_view fraction = Take(token, '.') ? TakeDigits(token) : std::string_view();
  int exponent = 0;
  if (Take(token, 'e') || Take(token, 'E')) {
    Take(token, '+');
    const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), exponent);
    if (error != std::errc() || exponent > 30 || exponent < -400) return std::nullopt;
    token.remove_prefix(end - token.data());
  }
  if (whole.empty() || !token.empty()) return std::nullopt;

  const auto digit = [&](std::ptrdiff_t at) -> unsigned {
    if (at < 0) return 0;
    if (at < std::ssize(whole)) return whole[at] - '0';
    return at - std::ssize(whole) < std::ssize(fraction) ? fraction[at - whole.size()] - '0' : 0;
  };
  const std::ptrdiff_t kept = std::ssize(whole) + exponent + 3;
  std::uint64_t value = 0;
  for (std::ptrdiff_t at = 0; at < kept; ++at) {
    if (value >= kLatestTime / 10) return std::nullopt;
    value = value * 10 + digit(at);
  }
  const auto rounded = static_cast<Nanos>(value + (digit(kept) >= 5 ? 1 : 0));
  return negative ? -rounded : rounded;
}

std::optional<std::int64_t> ParseId(std::string_view token) {
  token = Unquoted(token);
  token.remove_prefix(token.rfind(' ') + 1);
  const bool negative = Take(token, '-');
  const std::string_view digits = TakeDigits(token);
  if (digits.empty() || !(token.empty() || token == ".0")) return std::nullopt;
  std::uint64_t value = 0;
  for (const char c : digits) value = value * 10 + (c - '0');
  return static_cast<std::int64_t>(negative ? -value : value);
}

std::string DecodeString(std::string_view raw, bool& repaired) {
  bool plain = true;
  for (const char c : raw) plain &= static_cast<signed char>(c) >= ' ' && c != '\\';
  if (plain) return std::string(raw);
  const std::optional<std::string> unescaped = Unescape(raw);
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (!unescaped || std::any_of(raw.begin(), raw.end(), is_control) || ValidUtf8(raw) != raw) repaired = true;
  return ValidUtf8(unescaped ? *unescaped : raw);
}

std::string CompactJson(std::string_view raw) {
  std::string out;
  bool quoted = false;
  bool escaped = false;
  for (const char c : raw) {
    if (quoted || !IsSpace(c)) out += c;
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = c == '\\' && !escaped;
  }
  return out;
}

}  // namespace stepscope::import
