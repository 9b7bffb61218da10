#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/core/units.h"

namespace stepscope::history {

// Accepts "now"; "2h" or "2h ago"; "03:00", which is the latest such time; "yesterday 03:00"; a date, with or without a
// time; or seconds or nanoseconds since the epoch. A time is local unless it ends in Z or an offset. Throws an
// InputError that names `what`.
Nanos ParseTime(std::string_view text, Nanos now, std::string_view what);

struct TimeRange {
  std::optional<Nanos> from_ns, to_ns;
};

// Parses --from and --to, either of which may be empty. A time of day takes its date from the other end, and a day that
// is given as the end is included whole. Throws InputError.
TimeRange ParseRange(std::string_view from, std::string_view to, Nanos now);

// Formats both times, with the time zone that applied at each.
std::string FormatRange(Nanos from, Nanos to);

// Returns a local time such as "2026-12-29 03:00:05".
std::string FormatTime(Nanos time);

}  // namespace stepscope::history
