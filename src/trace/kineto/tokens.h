#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/units.h"

// Converts raw JSON values to numbers and text.
namespace stepscope::kineto {

inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// These comparisons with a literal compile to one or two loads, whereas those of string_view call memcmp.
template <std::size_t N>
bool BeginsWith(const char* text, const char (&literal)[N]) {
  return std::memcmp(text, literal, N - 1) == 0;
}
template <std::size_t N>
bool Equals(std::string_view text, const char (&literal)[N]) {
  return text.size() == N - 1 && BeginsWith(text.data(), literal);
}

// Strips a string's quotes. Other values stay as they are.
inline std::string_view Unquoted(std::string_view token) {
  return token.size() >= 2 && token.front() == '"' ? token.substr(1, token.size() - 2) : token;
}

// Converts microseconds, in any JSON notation, to nanoseconds. It works on the digits, because a double holds an epoch
// time only to a quarter of a microsecond. Returns kNoTime if the token is not a number or exceeds about 140 years.
// Eight bytes from the token's start must be readable.
inline constexpr Nanos kNoTime = INT64_MIN;
Nanos ParseMicroseconds(std::string_view token);

// Parses 1 to 16 digits, which covers nearly every id, or returns -1. Eight bytes must be readable.
std::int64_t ParseFewDigits(std::string_view token);

// Parses an integer, which may also be written as "7", 7.0, 7e0 or "stream 7". Ids above 2^63 wrap, so they stay
// distinct.
std::optional<std::int64_t> ParseId(std::string_view token);

// Decodes the inside of a string to valid UTF-8. If its escapes are not valid JSON, as in a Windows path, every
// backslash is kept as it is. Sets `repaired` in that case, for raw control characters and for invalid UTF-8.
std::string DecodeString(std::string_view raw, bool& repaired);

// Normalises a list, so that it has no white space outside strings and only the escapes that JSON needs.
std::string CompactJson(std::string_view raw, bool& repaired);

}  // namespace stepscope::kineto
