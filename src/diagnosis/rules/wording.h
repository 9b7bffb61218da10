#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <string_view>

#include "base/core/units.h"

// Figures and sentences that several findings and notes about a server use.
namespace stepscope::rules {

inline std::string Count(double count, std::string_view noun) { return FormatCount(std::llround(count), noun); }
inline std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

inline std::string FormatTimes(double count) { return std::llround(count) == 1 ? "once" : Count(count, "time"); }

// A time has decimals only if it is short.
inline std::string FormatSeconds(double seconds) {
  const Nanos time = Scaled(kSecond, seconds);
  return seconds < 60 ? FormatDuration(time) : FormatLongDuration(time);
}

// Says why a scheduler may run no request while others wait.
inline std::string DescribeNoAdmission() {
  return "A scheduler may admit nobody because the first request in its queue does not fit in the KV cache, or because "
         "a KV transfer never ends.";
}

}  // namespace stepscope::rules
