#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/core/units.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::logs {

using servers::Clock;

// A time as a line gives it.
struct Stamp {
  Nanos since_midnight = 0;  // In UTC if the line has a zone. For an elapsed time, this is all of it.
  std::int16_t year = 0;     // 0 if the line has none.
  std::uint8_t month = 0, day = 0;
  Clock clock = Clock::kNone;
  bool has_fraction = false;

  explicit operator bool() const { return clock != Clock::kNone; }
};

// The places of a time's parts in a line. Lines that differ only in their digits have the same layout.
class StampLayout {
 public:
  // Finds the first time in `line` that begins at `from` or later and before `to`. These forms are known, each with an
  // optional fraction: "2026-01-05 10:00:00" or its ISO form with a zone, "01/05/2026-10:00:00", "01-05 10:00:00",
  // "Jan  5 10:00:00", and llama-server's minutes since its start, "1.05.000.000".
  static StampLayout Find(std::string_view line, std::size_t from, std::size_t to);

  explicit operator bool() const { return clock_ != Clock::kNone; }
  // Returns an empty stamp if the digits are no date between 1971 and 2100.
  Stamp Read(std::string_view line) const { return clock_ == Clock::kNone ? Stamp{} : ReadDigits(line); }

 private:
  static constexpr std::uint16_t kAbsent = 0xffff;
  Stamp ReadDigits(std::string_view line) const;
  bool FindDateBefore(std::string_view line, std::size_t time);
  void FindFractionAndZone(std::string_view line);

  Clock clock_ = Clock::kNone;
  std::uint8_t named_month_ = 0, minute_digits_ = 0, fraction_digits_ = 0;
  std::uint16_t year_ = kAbsent, month_ = kAbsent, day_ = kAbsent, time_ = 0, zone_ = kAbsent, zone_minutes_ = kAbsent;
};

// Parses a time in one of StampLayout's forms, or a whole number of seconds, milliseconds or microseconds since the
// epoch.
Stamp ParseStamp(std::string_view text);

// Turns the stamps of one log into times. A stamp without a year gets the year that is nearest to the stamp before.
class Calendar {
 public:
  // `first_dated` is the log's first stamp that has a year, if it has one near its start.
  explicit Calendar(const Stamp& first_dated);
  // Returns 0 for an empty stamp.
  Nanos TimeOf(const Stamp& stamp);

 private:
  Stamp date_;  // Of the latest stamp.
  Nanos midnight_ = 0;
};

}  // namespace stepscope::logs
