#pragma once

#include <optional>
#include <string>

#include "base/core/units.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::sections {

// Prints the times of one server's evidence as its log wrote them, so that a reader can search the log for them.
class ServerClock {
 public:
  explicit ServerClock(const servers::Evidence& evidence);

  // Returns nothing for a time of 0, and for any time of a source without a clock.
  std::optional<Nanos> Known(Nanos time) const;
  // These are the times of the first and last samples, starts and crashes.
  std::optional<Nanos> first() const { return Known(first_); }
  std::optional<Nanos> last() const { return Known(last_); }

  // Returns "15:49:03", with a date before it if the evidence covers several days. Absolute times end in "UTC", and
  // elapsed ones count from first(), as in "+0:12:30".
  std::string Format(Nanos time) const { return Format(time, covers_days_); }
  // Returns text such as "2026-01-02 15:49:03 to 16:20:00", or an empty string if the times are not known.
  std::string FormatRange() const;

 private:
  std::string Format(Nanos time, bool with_date) const;

  servers::Clock clock_;
  Nanos first_ = 0, last_ = 0;
  bool covers_days_ = false;
};

}  // namespace stepscope::sections
