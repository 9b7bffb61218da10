#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/units.h"

// From a JSON value as it stands in the file to its meaning.
namespace stepscope::kineto {

inline bool IsSpace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// Comparisons with a literal that compile to a load or two, where string_view's call memcmp.
template <std::size_t N>
bool BeginsWith(const char* text, const char (&literal)[N]) {
  return std::memcmp(text, literal, N - 1) == 0;
}
template <std::size_t N>
bool Is(std::string_view text, const char (&literal)[N]) {
  return text.size() == N - 1 && BeginsWith(text.data(), literal);
}

// Strips a string's quotes. Other values stay as they are.
inline std::string_view Unquoted(std::string_view token) {
  return token.size() >= 2 && token.front() == '"' ? token.substr(1, token.size() - 2) : token;
}

// Microseconds, in any JSON spelling, to nanoseconds. It works on the digits: a double holds an epoch time only to
// a quarter of a microsecond. kNoTime where it is no number or is beyond about 140 years. The eight bytes from the
// token's start must be readable.
inline constexpr Nanos kNoTime = INT64_MIN;
Nanos ParseMicroseconds(std::string_view token);

// One to sixteen digits and nothing else, as nearly every id is; else negative. Eight bytes must be readable.
std::int64_t ParseFewDigits(std::string_view token);

// An integer, also one written as "7", 7.0, 7e0 or "stream 7". Ids above 2^63 wrap, and so stay distinct.
std::optional<std::int64_t> ParseId(std::string_view token);

// Whether the text is printable ASCII without escapes, and so needs no decoding.
bool IsPlain(std::string_view raw);

// Valid UTF-8 from the inside of a string. Where its escapes are not JSON's (a Windows path), every backslash stands
// for itself. `repaired` is set for that, for raw control characters and for invalid UTF-8.
std::string DecodeString(std::string_view raw, bool& repaired);

// One spelling of a list however it was saved: no white space outside strings, and only the escapes that JSON needs.
std::string CompactJson(std::string_view raw, bool& repaired);

}  // namespace stepscope::kineto
