#include "base/core/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope {
namespace {

// Formats with three significant digits in the largest unit that fits. Each unit is 1,000 times the one before.
std::string FormatInUnits(std::int64_t amount, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  auto value = static_cast<double>(amount);
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || std::abs(value) >= 99.95 ? 0 : std::abs(value) >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string FormatDuration(Nanos duration) {
  return duration == 0 ? "0" : FormatInUnits(duration, {"ns", "us", "ms", "s"});
}

std::string FormatShare(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string FormatChange(double share) { return fmt::format("{:+.1f}%", share * 100); }

std::string FormatLongDuration(Nanos duration) {
  const std::int64_t seconds = (duration + kSecond / 2) / kSecond, minutes = (seconds + 30) / 60, hours = minutes / 60;
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (hours == 0) return fmt::format("{} min", minutes);
  if (hours < 48)
    return minutes % 60 == 0 ? fmt::format("{} h", hours) : fmt::format("{} h {} min", hours, minutes % 60);
  return hours % 24 == 0 ? fmt::format("{} d", hours / 24) : fmt::format("{} d {} h", hours / 24, hours % 24);
}

Nanos ParseDuration(std::string_view text, std::string_view what) {
  static constexpr std::pair<std::string_view, double> kUnits[] = {
      {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
  const std::optional<double> seconds = ParseNumber<double>(text);
  double total = text.empty() ? -1 : seconds.value_or(0) * 1e9;
  for (std::string_view rest = seconds ? "" : text; !rest.empty() && total >= 0;) {
    const double number = ConsumeNumber<double>(rest).value_or(-1);
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& each) { return rest.starts_with(each.first); });
    total = number >= 0 && unit != std::end(kUnits) ? total + number * unit->second : -1;
    if (total >= 0) rest.remove_prefix(unit->first.size());
  }
  if (total >= 0 && total < 1e18) return static_cast<Nanos>(total);
  throw InputError(
      fmt::format("{} is \"{}\", which is not a duration. Write it as 30s, 5m or 1h.", what, Printable(text)));
}

std::string FormatBytes(std::int64_t bytes) { return FormatInUnits(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string FormatCount(std::int64_t count, std::string_view noun) {
  const bool takes_es = noun.ends_with("ch") || noun.ends_with("s");
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : takes_es ? "es" : "s");
}

}  // namespace stepscope
