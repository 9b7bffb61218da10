#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope {

// Times and durations are integer nanoseconds throughout.
using Nanos = std::int64_t;
inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;

std::string FormatDuration(Nanos duration);                          // "4.31 us", "10.5 ms"
std::string FormatShare(double share);                               // 0.273 is "27.3%"
std::string FormatBytes(std::int64_t bytes);                         // Decimal units: "107 MB"
std::string FormatCount(std::int64_t count, std::string_view noun);  // "1 step", "5 steps", "2 launches"
std::string FormatChange(double share);                              // 0.273 is "+27.3%"
std::string FormatLongDuration(Nanos duration);                      // "45 s", "12 min", "3 h 5 min", "2 d 4 h"

// Parses "60s", "5m", "1h30m", "7d", "250ms" or a bare number of seconds. Throws an InputError that names `what`.
Nanos ParseDuration(std::string_view text, std::string_view what);

// Multiplies, and rounds to the nearest nanosecond.
inline Nanos Scaled(Nanos time, double factor) { return std::llround(static_cast<double>(time) * factor); }

// Returns 0 if `whole` is 0.
inline double Share(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// A named part of a longer duration. The name's text must outlive this object.
struct NamedTime {
  std::string_view name;
  Nanos time = 0;
};

}  // namespace stepscope
