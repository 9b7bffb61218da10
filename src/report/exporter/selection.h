#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::exporter {

// A set of numbers, written as "0,4-7,20-". It contains every number until a list is added.
class NumberSet {
 public:
  // Throws an InputError that names `flag` if the list is malformed.
  void Add(std::string_view list, std::string_view flag);
  bool Has(std::int64_t number) const;
  bool is_everything() const { return ranges_.empty(); }

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;  // Both ends are included.
};

struct Selection {
  NumberSet steps;
  NumberSet ranks;
  std::set<engines::Stage> stages;  // An empty set selects all stages.
  bool python = true;
};

// Applies a selection to one trace. The host runs ahead of the device, so a step is not one stretch of time. A GPU
// event is kept if its step is selected, and a host span if the host was then working on a selected step.
class EventFilter {
 public:
  EventFilter(const timeline::Timeline& timeline, const Selection& selection);

  bool is_empty() const { return !whole_ && windows_.empty() && !outside_steps_; }
  bool HasStep(model::Row step) const;
  bool HasGpuEvent(model::Row event) const { return HasStep(timeline_.work[event].step); }
  bool HasCall(model::Row call) const;
  // Shortens a span that outlasts the selected steps, such as the scheduler's loop. Returns nothing if it is left out.
  std::optional<model::Span> Clip(model::Span span) const;
  // Returns the host's time in the steps that are left out between selected ones.
  std::vector<model::Span> SkippedSteps() const;

 private:
  struct Window {
    Nanos start = 0, end = 0;  // The end is not included.
  };

  std::vector<Window> HostWindowsOfSteps() const;
  bool Touches(const model::Span& span) const;

  const timeline::Timeline& timeline_;
  std::vector<bool> steps_;
  std::vector<bool> launches_;
  std::vector<Window> windows_;  // These are in order and do not overlap.
  bool whole_ = false;
  bool outside_steps_ = false;  // The trace has events outside all steps, and they are selected.
};

}  // namespace stepscope::exporter
