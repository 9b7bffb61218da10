#include "base/core/units.h"

#include <fmt/core.h>

#include <cmath>
#include <initializer_list>

namespace stepscope {
namespace {

// Three significant digits in the largest fitting unit; each unit is a thousand of the one before.
std::string Scaled(std::int64_t amount, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  auto value = static_cast<double>(amount);
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || std::abs(value) >= 99.95 ? 0 : std::abs(value) >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string FormatDuration(Nanos duration) { return duration == 0 ? "0" : Scaled(duration, {"ns", "us", "ms", "s"}); }

std::string FormatShare(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string FormatBytes(std::int64_t bytes) { return Scaled(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string FormatCount(std::int64_t count, std::string_view noun) {
  const bool hisses = noun.ends_with("ch") || noun.ends_with("s");
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : hisses ? "es" : "s");
}

}  // namespace stepscope
