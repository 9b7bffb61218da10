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

// On the thread that launched late, and by its clock: the part of the gap before that launch. The gap must have a
// culprit.
Window LateWindow(const Timeline& timeline, const Gap& gap);
// The same without the part that a synchronisation answers for.
Window HostWindow(const Timeline& timeline, const Gap& gap);

// Measures how much of any stretch of time lies in a set of windows that do not overlap.
class WindowSet {
 public:
  explicit WindowSet(std::vector<Window> windows);
  Nanos Within(Nanos start, Nanos end) const { return Before(end) - Before(start); }
  const std::vector<Window>& windows() const { return windows_; }

 private:
  Nanos Before(Nanos time) const;

  std::vector<Window> windows_;  // In order of time.
  std::vector<Nanos> earlier_;   // The length of all windows before each.
};

struct HostTime {
  std::string location;  // A frame's location, or an operator's or a range's name.
  Nanos self = 0;        // Without the time of listed callees.
  Nanos total = 0;
  std::int64_t calls = 0;
};

// What the host ran in the windows, by self time, largest first: the innermost frame of the engine's or the model's
// own code; in a trace without stacks, the innermost operator. Windows of one thread must not overlap.
std::vector<HostTime> HostTimeIn(const Timeline& timeline, const std::vector<Window>& windows);

// The same for several sets of windows, in one pass over the frames.
std::vector<std::vector<HostTime>> HostTimeInEach(const Timeline& timeline, std::span<const std::vector<Window>> sets);

// The same by operator, whether there are stacks or not.
std::vector<HostTime> OperatorTimeIn(const Timeline& timeline, const std::vector<Window>& windows);

}  // namespace stepscope::timeline
