#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Interprets the times in a request trace.
namespace stepscope::workload {

// Returns the seconds since 1970 for a date that begins with its year, such as "2027-01-05 10:00:00.1" or
// "2027-01-05T10:00:00+01:00". A date without a zone is in UTC.
std::optional<double> ParseDate(const std::string& text);

// What is known about a file's times if it does not name their unit.
struct TimeEvidence {
  double first = 0, last = 0;
  std::int64_t count = 0;
  bool has_fractions = false;
  bool has_blocks = false;  // Its rows have hash ids.
  double default_unit = 1;  // The unit, in seconds, of the format that the file resembles.
};

struct TimeUnit {
  double seconds = 1;
  bool is_guessed = false;  // It differs from the format's unit, and only the request rate suggests it.
};

// Times since 1970 reveal their unit by their size. Other times have the format's unit, except that they are read as
// seconds if milliseconds would give an unlikely request rate.
TimeUnit InferTimeUnit(const TimeEvidence& times);

// Returns a text such as "milliseconds" or "units of 60 s".
std::string DescribeTimeUnit(double seconds);

}  // namespace stepscope::workload
