#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

// Scans sixteen bytes at a time with the compiler's vector types, which become SSE2 on x86-64 and NEON on arm64.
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

// Returns the index of the first nonzero byte, or 16.
inline int FirstSet(Bytes bytes) {
  const auto words = std::bit_cast<Words>(bytes);
  return words[0] != 0 ? std::countr_zero(words[0]) / 8 : 8 + std::countr_zero(words[1]) / 8;
}

// Returns the first quote, backslash, opening brace or zero byte, or `end` if there is none.
inline const char* SkipPlainText(const char* at, const char* end) {
  for (; end - at >= static_cast<int>(sizeof(Bytes)); at += sizeof(Bytes)) {
    const Bytes bytes = LoadBytes(at);
    const Bytes special = (bytes == '"') | (bytes == '\\') | (bytes == '{') | (bytes == 0);
    if (AnySet(special)) return at + FirstSet(special);
  }
  while (at < end && *at != '"' && *at != '\\' && *at != '{' && *at != 0) ++at;
  return at;
}

// Skips digits, points and minus signs, up to 32 bytes. All 32 bytes must be readable.
inline const char* SkipNumber(const char* at) {
  const auto length = [](Bytes bytes) { return FirstSet((bytes < '-') | (bytes > '9')); };
  const int first = length(LoadBytes(at));
  return at + (first < static_cast<int>(sizeof(Bytes)) ? first : first + length(LoadBytes(at + first)));
}

}  // namespace stepscope::kineto
