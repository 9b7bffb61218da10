// Parses numbers. Each function returns nothing if the number does not fit its type. The injected library uses this
// header, so it may include only the standard library.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <type_traits>

namespace stepscope {

// Parses the number at the start of `text`, and removes it from there. `base` applies to integers.
template <typename T>
std::optional<T> ConsumeNumber(std::string_view& text, [[maybe_unused]] int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  std::from_chars_result result{};
  if constexpr (std::is_integral_v<T>) {
    result = std::from_chars(text.data(), end, value, base);
  } else {
    result = std::from_chars(text.data(), end, value);
  }
  if (result.ec != std::errc()) return std::nullopt;
  text = {result.ptr, end};
  return value;
}

// Parses the number at the start of the text and ignores the rest, so "5 kB" gives 5.
template <typename T>
std::optional<T> LeadingNumber(std::string_view text, int base = 10) {
  return ConsumeNumber<T>(text, base);
}

// The text must be the number and nothing else.
template <typename T>
std::optional<T> ParseNumber(std::string_view text, int base = 10) {
  const std::optional<T> value = ConsumeNumber<T>(text, base);
  return text.empty() ? value : std::nullopt;
}

}  // namespace stepscope
