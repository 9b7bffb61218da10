#include "monitor/history/times.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::history {
namespace {

// A time that was given as a date, a time of day, or both.
struct CalendarTime {
  std::tm parts;
  std::optional<int> offset;  // Seconds east of UTC, or null for the local zone.
  bool has_day, has_clock;

  Nanos DaysLater(int days) const {
    std::tm then = parts;
    then.tm_mday += days;
    return (offset ? timegm(&then) - *offset : std::mktime(&then)) * kSecond;
  }
  // A time without a date is taken as the latest such time up to `limit`. It must have been parsed on that day.
  Nanos Latest(Nanos limit) const { return DaysLater(!has_day && DaysLater(0) > limit ? -1 : 0); }
};

// A time without a date is put on the day of `now`.
std::optional<CalendarTime> ReadCalendar(std::string_view text, Nanos now) {
  static const Pattern kForm(
      R"(^(?:(?P<year>(?:19[7-9]|2[01]\d)\d)-(?P<month>\d\d)-(?P<day>\d\d)|(?P<word>today|yesterday))?[t ]?)"
      R"((?:(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?)? ?(?P<half>[ap]m)?)? ?)"
      R"((?P<zone>z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$)");
  const std::optional<Pattern::Groups> found = kForm.Match(Lower(Trim(text)));
  if (!found) return std::nullopt;
  const auto word = [&](const char* name) { return found->contains(name) ? found->at(name) : ""; };
  const auto number = [&](const char* name) { return ParseNumber<int>(word(name)).value_or(0); };
  const bool has_day = !(word("year") + word("word")).empty(), has_clock = !(word("minute") + word("half")).empty();
  const bool has_zone = !word("zone").empty();
  if ((word("hour").empty() ? !has_day : !has_clock) || number("hour") > (word("half").empty() ? 23 : 12))
    return std::nullopt;
  const int offset = (word("sign") == "-" ? -60 : 60) * (60 * number("zone_hours") + number("zone_minutes"));
  std::tm parts = has_zone ? fmt::gmtime(now / kSecond + offset) : fmt::localtime(now / kSecond);
  if (!word("year").empty()) {
    if (!(std::chrono::year(number("year")) / number("month") / number("day")).ok()) return std::nullopt;
    parts = {.tm_mday = number("day"), .tm_mon = number("month") - 1, .tm_year = number("year") - 1900};
  }
  parts.tm_hour = word("half").empty() ? number("hour") : number("hour") % 12 + (word("half") == "pm" ? 12 : 0);
  parts.tm_min = number("minute");
  parts.tm_sec = number("second");
  parts.tm_isdst = -1;
  if (word("word") == "yesterday") --parts.tm_mday;
  return CalendarTime{parts, has_zone ? std::optional(offset) : std::nullopt, has_day, has_clock};
}

std::string ZoneAt(Nanos time) { return fmt::localtime(time / kSecond).tm_zone; }

}  // namespace

Nanos ParseTime(std::string_view text, Nanos now, std::string_view what) {
  constexpr double kEarliestSecond = 1e9, kLatestSecond = 9e9;
  const std::string lower = Lower(Trim(text));
  if (lower == "now") return now;
  if (const std::optional<CalendarTime> time = ReadCalendar(lower, now)) return time->Latest(now);
  if (const auto nanos = ParseNumber<Nanos>(lower); nanos && Share(*nanos, kSecond) >= kEarliestSecond) return *nanos;
  if (const auto seconds = ParseNumber<double>(lower); seconds >= kEarliestSecond && seconds < kLatestSecond)
    return Scaled(kSecond, *seconds);
  static const Pattern kAgo(R"(^(?:now)?-?(?P<span>(?:[\d.]+ ?(?:s|m|min|h|d))+)(?: ago)?$)");
  if (const auto ago = kAgo.Match(lower)) return now - ParseDuration(Replaced(ago->at("span"), " ", ""), what);
  throw InputError(fmt::format(
      "{} is \"{}\", which is not a time. Write it as 2h (ago), 03:00, \"yesterday 23:30\" or \"2026-12-29 03:00\".",
      what, Printable(text)));
}

TimeRange ParseRange(std::string_view from, std::string_view to, Nanos now) {
  TimeRange range;
  if (!from.empty()) range.from_ns = ParseTime(from, now, "--from");
  if (to.empty()) return range;
  range.to_ns = ParseTime(to, now, "--to");
  const std::optional<CalendarTime> start = ReadCalendar(from, now), end = ReadCalendar(to, now);
  if (end && !end->has_clock) range.to_ns = end->DaysLater(1) - 1;
  if (end && !end->has_day && range.from_ns) {
    const CalendarTime same_day = *ReadCalendar(to, *range.from_ns);
    range.to_ns = same_day.DaysLater(same_day.DaysLater(0) < *range.from_ns ? 1 : 0);
  } else if (start && !start->has_day && end) {
    const Nanos limit = std::min(*range.to_ns, now);
    range.from_ns = ReadCalendar(from, limit)->Latest(limit);
  }
  if (range.from_ns > range.to_ns) {
    throw InputError(fmt::format("--from {} is after --to {}. Give the earlier time first.", FormatTime(*range.from_ns),
                                 FormatTime(*range.to_ns)));
  }
  return range;
}

std::string FormatRange(Nanos from, Nanos to) {
  return fmt::format("{}{} to {} {}", FormatTime(from), ZoneAt(from) == ZoneAt(to) ? "" : " " + ZoneAt(from),
                     FormatTime(to), ZoneAt(to));
}

std::string FormatTime(Nanos time) { return fmt::format("{:%F %T}", fmt::localtime(time / kSecond)); }

}  // namespace stepscope::history
