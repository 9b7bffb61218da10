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

// How far the machine's clock has been stepped since it agreed with a clock that never steps, whose time is given. It
// is in whole seconds, so it is 0 unless somebody has set the clock.
inline Nanos ClockStep(Nanos steady_now) {
  const auto ahead = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(steady_now);
  return std::chrono::round<std::chrono::seconds>(ahead).count() * kSecond;
}

// The time now, in a format of strftime.
inline std::string LocalTime(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[64];
  return {text, std::strftime(text, sizeof text, format, localtime_r(&now, &parts))};
}

}  // namespace stepscope::os
