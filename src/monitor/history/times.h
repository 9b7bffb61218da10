#pragma once

#include <string>
#include <string_view>

#include "base/core/units.h"

namespace stepscope::history {

// "now"; "2h" or "2h ago"; "03:00", the latest such time; "yesterday 03:00"; a date, with a time or without, local
// unless it ends in Z or an offset; or seconds or nanoseconds since the epoch. Throws InputError, naming `what`.
Nanos ParseTime(std::string_view text, Nanos now, std::string_view what);

// "2026-12-29 03:00:05", in the local zone.
std::string FormatTime(Nanos time);

}  // namespace stepscope::history
