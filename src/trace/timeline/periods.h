#pragma once

#include <span>
#include <vector>

#include "trace/timeline/timeline.h"

// A step's period is the time that a token waits for it. It runs from the end of the previous step to the step's own
// end, and excludes time in which the engine had no requests. Ranks that run in lockstep have the same period.
namespace stepscope::timeline {

// These return the gaps that lie wholly within an interval on the device's clock, and their sum by cause.
std::span<const Gap> GapsIn(const Timeline& timeline, Nanos from, Nanos to);
Idle IdleIn(const Timeline& timeline, Nanos from, Nanos to);

// A stage's period, and a sample of steps that represents the stage.
struct StagePeriod {
  Nanos period = 0;  // The median. The first step, warm-up and incomplete steps count only if there are no others.
  std::vector<Row> typical;  // Steps from the middle half by period, in order of time. It is never empty.
  Nanos typical_total = 0;   // The sum of their periods.

  // Scales a sum over the typical steps to one step of the median period.
  Nanos PerStep(Nanos total) const { return Scaled(total, Share(period, typical_total)); }
};

StagePeriod PeriodOf(const Timeline& timeline, const std::vector<Row>& steps);

}  // namespace stepscope::timeline
