#include "trace/kineto/tokens.h"

#include <algorithm>
#include <bit>

#include "base/core/json_writer.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::kineto {
namespace {

// This is small enough that the sum or difference of two times cannot overflow.
constexpr std::uint64_t kMaxTime = 4'500'000'000'000'000'000;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

std::string_view ConsumeDigits(std::string_view& text) {
  std::size_t count = 0;
  while (count < text.size() && IsDigit(text[count])) ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

bool Consume(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

static_assert(std::endian::native == std::endian::little, "digits are read eight at a time");

// Loads 1 to 8 digits as one value per byte, padded with leading zeros.
std::uint64_t LoadDigits(const char* text, std::size_t count) {
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  return (word ^ 0x3030303030303030) << (64 - 8 * count);
}

// Converts eight digits by combining single digits, then pairs, then fours. Sets bits in `faults` for any non-digit.
std::uint64_t ValueOfEight(std::uint64_t word, std::uint64_t& faults) {
  faults |= (word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0;
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  return (word * 10'000 + (word >> 32)) & 0xFFFFFFFF;
}

// Parses the profiler's own notation, with three decimals, which nearly every time has. Returns -1 for any other.
Nanos ParseThreeDecimals(std::string_view token) {
  const std::size_t size = token.size();
  if (size < 5 || size > 20 || token[size - 4] != '.') return -1;
  std::uint64_t faults = 0;
  // The last eight bytes, without the point, are the last seven digits.
  const std::size_t tail_size = std::min<std::size_t>(size, 8);
  const std::uint64_t tail = LoadDigits(token.data() + size - tail_size, tail_size);
  std::uint64_t value = ValueOfEight((tail & 0xFFFFFF0000000000) | (tail & 0xFFFFFFFF) << 8, faults);
  if (size > 8) {
    const std::size_t middle_size = std::min<std::size_t>(size - 8, 8);
    value += ValueOfEight(LoadDigits(token.data() + size - 8 - middle_size, middle_size), faults) * 10'000'000;
    if (size > 16) value += ValueOfEight(LoadDigits(token.data(), size - 16), faults) * 1'000'000'000'000'000;
  }
  return faults == 0 && value <= kMaxTime ? static_cast<Nanos>(value) : -1;
}

std::optional<char32_t> ConsumeHex(std::string_view& text) {
  const std::optional<unsigned> value = text.size() < 4 ? std::nullopt : ParseNumber<unsigned>(text.substr(0, 4), 16);
  if (!value) return {};
  text.remove_prefix(4);
  return value;
}

std::optional<std::string> Unescape(std::string_view raw) {
  std::string out;
  for (std::size_t at; (at = raw.find('\\')) != raw.npos;) {
    out += raw.substr(0, at);
    raw.remove_prefix(at + 1);
    if (Consume(raw, 'u')) {
      std::optional<char32_t> unit = ConsumeHex(raw);
      if (!unit) return std::nullopt;
      std::string_view ahead = raw;
      if (*unit >> 10 == 0xD800 >> 10 && Consume(ahead, '\\') && Consume(ahead, 'u')) {
        if (const auto low = ConsumeHex(ahead); low && *low >> 10 == 0xDC00 >> 10) {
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

[[gnu::noinline]] std::optional<Nanos> ParseAnyNotation(std::string_view token) {
  token = Unquoted(token);
  const bool negative = Consume(token, '-');
  const std::string_view whole = ConsumeDigits(token);
  const std::string_view fraction = Consume(token, '.') ? ConsumeDigits(token) : std::string_view();
  int exponent = 0;
  if (Consume(token, 'e') || Consume(token, 'E')) {
    Consume(token, '+');
    exponent = ConsumeNumber<int>(token).value_or(INT32_MAX);
    if (exponent > 30 || exponent < -400) return std::nullopt;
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
    if (value >= kMaxTime / 10) return std::nullopt;
    value = value * 10 + digit(at);
  }
  const auto rounded = static_cast<Nanos>(value + (digit(kept) >= 5 ? 1 : 0));
  return negative ? -rounded : rounded;
}

// Returns whether the text is printable ASCII without escapes, and so needs no decoding.
bool IsPlain(std::string_view raw) {
  unsigned char special = 0;  // The loop has no early exit, so that it is vectorised.
  for (const char c : raw) special |= static_cast<int>(static_cast<signed char>(c) < ' ') | static_cast<int>(c == '\\');
  return special == 0;
}

}  // namespace

Nanos ParseMicroseconds(std::string_view token) {
  const Nanos fast = ParseThreeDecimals(token);
  return fast >= 0 ? fast : ParseAnyNotation(token).value_or(kNoTime);
}

std::int64_t ParseFewDigits(std::string_view token) {
  if (token.empty() || token.size() > 16) return -1;
  std::uint64_t faults = 0;
  const std::size_t head = token.size() > 8 ? token.size() - 8 : 0;
  std::uint64_t value = ValueOfEight(LoadDigits(token.data() + head, token.size() - head), faults);
  if (head > 0) value += ValueOfEight(LoadDigits(token.data(), head), faults) * 100'000'000;
  return faults == 0 ? static_cast<std::int64_t>(value) : -1;
}

std::optional<std::int64_t> ParseId(std::string_view token) {
  if (token.starts_with('"')) {
    token = Unquoted(token);
    token.remove_prefix(token.rfind(' ') + 1);
  }
  const std::string_view number = token;
  const bool negative = Consume(token, '-');
  const std::string_view digits = ConsumeDigits(token);
  if (digits.empty()) return std::nullopt;
  if (!token.empty() && token != ".0") {
    const std::optional<Nanos> thousandths = ParseAnyNotation(number);
    return thousandths && *thousandths % 1000 == 0 ? std::optional(*thousandths / 1000) : std::nullopt;
  }
  std::uint64_t value = 0;
  for (const char c : digits) value = value * 10 + (c - '0');
  return static_cast<std::int64_t>(negative ? -value : value);
}

std::string DecodeString(std::string_view raw, bool& repaired) {
  if (IsPlain(raw)) return std::string(raw);
  const std::optional<std::string> unescaped = Unescape(raw);
  const auto is_control = [](unsigned char c) { return c < ' '; };
  if (!unescaped || std::any_of(raw.begin(), raw.end(), is_control) || ValidUtf8(raw) != raw) repaired = true;
  return ValidUtf8(unescaped ? *unescaped : raw);
}

std::string CompactJson(std::string_view raw, bool& repaired) {
  std::string out;
  for (std::size_t at = 0; at < raw.size(); ++at) {
    if (raw[at] != '"') {
      if (!IsSpace(raw[at])) out += raw[at];
      continue;
    }
    const std::size_t start = ++at;
    while (at < raw.size() && raw[at] != '"') at += raw[at] == '\\' ? 2 : 1;
    out += JsonString(DecodeString(raw.substr(start, at - start), repaired));
  }
  return IsPlain(out) ? out : ValidUtf8(out);
}

}  // namespace stepscope::kineto
