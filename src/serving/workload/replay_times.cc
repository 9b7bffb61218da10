#include "serving/workload/replay_times.h"

#include <fmt/core.h>

#include <ctime>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::workload {
namespace {

constexpr std::pair<double, const char*> kTimeUnits[] = {
    {1, "seconds"}, {1e-3, "milliseconds"}, {1e-6, "microseconds"}, {1e-9, "nanoseconds"}};
// The years 2001 to 2096, in seconds since 1970.
constexpr double kEarliestDate = 1e9, kLatestDate = 4e9;
// Milliseconds are unlikely if the mean gap is below these. Few recorders write fractions of a millisecond, so a file
// with fractions needs less evidence.
constexpr double kMinWholeGap = 5, kMinFractionalGap = 20;

}  // namespace

std::optional<double> ParseDate(const std::string& text) {
  for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S"}) {
    std::tm parts{}, zone{};
    const char* end = strptime(text.c_str(), format, &parts);
    if (end == nullptr || parts.tm_year < 0) continue;
    std::string_view rest = end;
    const double fraction = rest.starts_with('.') ? ConsumeNumber<double>(rest).value_or(0) : 0;
    if (!rest.empty() && Trim(rest) != "UTC") {
      end = strptime(rest.data(), " %z", &zone);
      if (end == nullptr || *end != '\0') return std::nullopt;
    }
    return static_cast<double>(timegm(&parts) - zone.tm_gmtoff) + fraction;
  }
  return std::nullopt;
}

TimeUnit InferTimeUnit(const TimeEvidence& times) {
  for (const auto& [seconds, name] : kTimeUnits) {
    if (times.first * seconds >= kEarliestDate && times.last * seconds <= kLatestDate) return {seconds};
  }
  // Whole numbers together with hash ids are Mooncake's own format, whatever the request rate.
  if (times.default_unit == 1 || times.last == times.first || (times.has_blocks && !times.has_fractions))
    return {times.default_unit};
  const double mean_gap = (times.last - times.first) / static_cast<double>(times.count - 1);
  return mean_gap < (times.has_fractions ? kMinFractionalGap : kMinWholeGap) ? TimeUnit{1, true}
                                                                             : TimeUnit{times.default_unit};
}

std::string DescribeTimeUnit(double seconds) {
  for (const auto& [known, name] : kTimeUnits) {
    if (known == seconds) return name;
  }
  return fmt::format("units of {} s", seconds);
}

}  // namespace stepscope::workload
