#pragma once

#include "diagnosis/logs/record.h"
#include "diagnosis/logs/stamp.h"

namespace stepscope::logs {

// Chooses the time of each line of one start of a server.
//
// A line can have the engine's time and a collector's, and libraries log in formats and zones of their own. The
// engine's time is preferred, so that it does not matter how the log was saved. From the first load line on, only times
// of that line's form are used.
class StartClock {
 public:
  explicit StartClock(const Calendar& calendar) : calendar_(calendar) {}

  // Returns the line's time, or 0 if it has none that can be used.
  Nanos TimeOf(const Record& record, bool is_load) {
    if (!is_fixed_) {
      if (record.written) uses_collector_ = false;
      if (is_load && !record.written && record.collected) uses_collector_ = true;
    }
    const Stamp& stamp = uses_collector_ ? record.collected : record.written;
    if (!stamp || (is_fixed_ && (stamp.clock != clock_ || stamp.has_fraction != has_fraction_))) return 0;
    is_fixed_ |= is_load;
    clock_ = stamp.clock;
    has_fraction_ = stamp.has_fraction;
    return calendar_.TimeOf(stamp);
  }

  // These describe the latest time.
  Clock clock() const { return clock_; }
  Nanos resolution() const { return has_fraction_ ? kMillisecond : kSecond; }
  bool uses_collector() const { return uses_collector_; }
  const Calendar& calendar() const { return calendar_; }

 private:
  Calendar calendar_;
  Clock clock_ = Clock::kNone;
  bool has_fraction_ = false, uses_collector_ = true, is_fixed_ = false;
};

}  // namespace stepscope::logs
