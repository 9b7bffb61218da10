#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/core/units.h"

namespace stepscope::history {

// "now"; "2h" or "2h ago"; "03:00", the latest such time; "yesterday 03:00"; a date, with a time or without, local
// unless it ends in Z or an offset; or seconds or nanoseconds since the epoch. Throws InputError, naming `what`.
Nanos ParseTime(std::string_view text, Nanos now, std::string_view what);

struct TimeRange {
  std::optional<Nanos> from_ns, to_ns;
};

// Of --from and --to, either of which may be empty. A time of day takes its date from the other end, and a day given as
// the end is included whole. Throws InputError.
TimeRange ParseRange(std::string_view from, std::string_view to, Nanos now);

// Both times, with the zone that held at each.
std::string FormatRange(Nanos from, Nanos to);

// "2026-12-29 03:00:05", in the local zone.
std::string FormatTime(Nanos time);

}  // namespace stepscope::history
