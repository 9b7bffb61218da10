#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What the times in a trace of requests mean.
namespace stepscope::workload {

// Seconds since 1970 for a date that begins with its year, such as "2027-01-05 10:00:00.1" or
// "2027-01-05T10:00:00+01:00". One without a zone counts as UTC.
std::optional<double> ParseDate(const std::string& text);

// What a file shows about its times, where it does not name their unit.
struct TimeEvidence {
  double first = 0, last = 0;
  std::int64_t count = 0;
  bool has_fractions = false;
  bool has_blocks = false;  // Its rows have hash ids.
  double usual_unit = 1;    // Seconds in the unit of the format that it resembles.
};

struct TimeUnit {
  double seconds = 1;
  bool is_guessed = false;  // It differs from the format's usual unit, and only the request rate suggests it.
};

// Times since 1970 show their unit by their size. Others have the format's usual unit, except that milliseconds which
// would give an unlikely rate are taken for seconds.
TimeUnit InferTimeUnit(const TimeEvidence& times);

// "seconds", "milliseconds", "units of 60 s"
std::string DescribeTimeUnit(double seconds);

}  // namespace stepscope::workload
