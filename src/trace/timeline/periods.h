#pragma once

#include <span>
#include <vector>

#include "trace/timeline/timeline.h"

// A step's period runs from the end of the step before to its own, while the engine has work. That is what a token
// waits for, and ranks in lockstep have the same.
namespace stepscope::timeline {

// Settles each step's `start`, and sets its `lead`, `from`, `tail`, `idle` and `idle_before`.
void MeasurePeriods(Timeline& timeline);

// The gaps that lie within a stretch of the device's time.
std::span<const Gap> GapsIn(const Timeline& timeline, Nanos from, Nanos to);
Idle IdleIn(const Timeline& timeline, Nanos from, Nanos to);

// What stands for a stage's steps.
struct StagePeriod {
  Nanos period = 0;          // The median, without the recording's first step and incomplete ones if there are others.
  std::vector<Row> typical;  // Of the middle half by period, in order of time. Never empty.
  Nanos typical_total = 0;   // Their periods.

  // From a sum over the typical steps.
  Nanos PerStep(Nanos total) const { return Scaled(total, Share(period, typical_total)); }
};

StagePeriod PeriodOf(const Timeline& timeline, const std::vector<Row>& steps);

}  // namespace stepscope::timeline
