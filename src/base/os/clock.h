#pragma once

#include <chrono>
#include <ctime>
#include <string>

#include "base/core/units.h"

namespace stepscope::os {

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline std::chrono::milliseconds FromSeconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

// Returns how far the wall clock is ahead of `steady_now`, a time since the epoch from a clock that never jumps. The
// result is rounded to whole seconds, so it is 0 unless somebody has set the wall clock.
inline Nanos ClockStep(Nanos steady_now) {
  const auto ahead = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(steady_now);
  return std::chrono::round<std::chrono::seconds>(ahead).count() * kSecond;
}

// Formats the current local time with strftime.
inline std::string LocalTime(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[64];
  return {text, std::strftime(text, sizeof text, format, localtime_r(&now, &parts))};
}

}  // namespace stepscope::os
