#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::exporter {

// Numbers such as "0,4-7,20-". One that was never given any holds them all.
class NumberSet {
 public:
  // Throws InputError, naming `flag`.
  void Add(std::string_view list, std::string_view flag);
  bool Has(std::int64_t number) const;
  bool is_everything() const { return ranges_.empty(); }

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;  // Both ends are included.
};

struct Selection {
  NumberSet steps;
  NumberSet ranks;
  std::set<engines::Stage> stages;  // Empty is all.
  bool python = true;
};

// What a selection leaves of one trace. The host runs ahead of the device, so a step is not one stretch of time: its
// GPU events go by their step, and host spans by when the host was working on it.
class Cut {
 public:
  Cut(const timeline::Timeline& timeline, const Selection& selection);

  bool is_empty() const { return !whole_ && windows_.empty() && !loose_events_; }
  bool HasStep(model::Row step) const;
  bool HasGpuEvent(model::Row event) const { return HasStep(timeline_.work[event].step); }
  bool HasCall(model::Row call) const;
  // A span that outlasts the first or last chosen step, such as the scheduler's loop, is shortened to them.
  std::optional<model::Span> Clip(model::Span span) const;
  // The host's time in steps that are left out between chosen ones.
  std::vector<model::Span> Holes() const;

 private:
  struct Window {
    Nanos start = 0, end = 0;  // The end is not included.
  };

  std::vector<Window> HostWindowsOfSteps() const;
  bool Touches(const model::Span& span) const;

  const timeline::Timeline& timeline_;
  std::vector<bool> steps_;
  std::vector<bool> launches_;
  std::vector<Window> windows_;  // Apart, and in order.
  bool whole_ = false;
  bool loose_events_ = false;  // There are events in no step, and they are chosen.
};

}  // namespace stepscope::exporter
