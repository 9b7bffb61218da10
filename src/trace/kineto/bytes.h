#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

// Sixteen bytes at a time, in the compiler's own vectors: SSE2 on x86-64 and NEON on arm64.
namespace stepscope::kineto {

static_assert(std::endian::native == std::endian::little);

using Bytes = signed char __attribute__((vector_size(16)));
using Words = std::uint64_t __attribute__((vector_size(16)));

inline Bytes LoadBytes(const char* at) {
  Bytes bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

inline bool AnySet(Bytes bytes) {
  const auto words = std::bit_cast<Words>(bytes);
  return (words[0] | words[1]) != 0;
}

// The place of the first byte that is not 0, or 16.
inline int FirstSet(Bytes bytes) {
  const auto words = std::bit_cast<Words>(bytes);
  return words[0] != 0 ? std::countr_zero(words[0]) / 8 : 8 + std::countr_zero(words[1]) / 8;
}

// To the first byte inside a string that needs a look: a quote, a backslash, an opening brace or a zero. Else `end`.
inline const char* SkipPlainText(const char* at, const char* end) {
  for (; end - at >= static_cast<int>(sizeof(Bytes)); at += sizeof(Bytes)) {
    const Bytes bytes = LoadBytes(at);
    const Bytes special = (bytes == '"') | (bytes == '\\') | (bytes == '{') | (bytes == 0);
    if (AnySet(special)) return at + FirstSet(special);
  }
  while (at < end && *at != '"' && *at != '\\' && *at != '{' && *at != 0) ++at;
  return at;
}

// Past digits, points and minus signs, but at most 32 bytes, which must be readable.
inline const char* SkipNumber(const char* at) {
  const auto length = [](Bytes bytes) { return FirstSet((bytes < '-') | (bytes > '9')); };
  const int first = length(LoadBytes(at));
  return at + (first < static_cast<int>(sizeof(Bytes)) ? first : first + length(LoadBytes(at + first)));
}

}  // namespace stepscope::kineto
