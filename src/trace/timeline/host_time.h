#pragma once

#include <span>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

struct Window {
  Row thread = 0;
  Nanos start = 0, end = 0;
};

// Returns the part of the gap before the late launch, on the launching thread and its clock. The gap must have a late
// launch.
Window LateWindow(const Timeline& timeline, const Gap& gap);
// Returns the same window without the part that is blamed on a synchronisation.
Window HostWindow(const Timeline& timeline, const Gap& gap);

// Measures how much of a time interval lies within a set of windows. The windows must not overlap.
class WindowSet {
 public:
  explicit WindowSet(std::vector<Window> windows);
  Nanos Within(Nanos start, Nanos end) const { return Before(end) - Before(start); }
  const std::vector<Window>& windows() const { return windows_; }

 private:
  Nanos Before(Nanos time) const;

  std::vector<Window> windows_;  // Sorted by time.
  std::vector<Nanos> earlier_;   // For each window, the total length of those before it.
};

struct HostTime {
  std::string location;  // A frame's location, or an operator's or a range's name.
  Nanos self = 0;        // Excludes the time of callees that are listed themselves.
  Nanos total = 0;
  std::int64_t calls = 0;
};

// Returns what the host ran during the windows, sorted by descending self time. Time is charged to the innermost frame
// of the engine's or model's own code or, in a trace without stacks, to the innermost operator. Windows of one thread
// must not overlap.
std::vector<HostTime> HostTimeIn(const Timeline& timeline, const std::vector<Window>& windows);

// Does the same for several sets of windows, in one pass over the frames.
std::vector<std::vector<HostTime>> HostTimeInEach(const Timeline& timeline, std::span<const std::vector<Window>> sets);

// Does the same by operator, even if the trace has stacks.
std::vector<HostTime> OperatorTimeIn(const Timeline& timeline, const std::vector<Window>& windows);

}  // namespace stepscope::timeline
