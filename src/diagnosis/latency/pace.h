#pragma once

#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// The scale of time on one server. A wait of 100 ms is nothing on a CPU and twenty steps on a GPU, so every threshold
// about requests is a number of decode steps.
struct Pace {
  Nanos step = 0;

  // A shorter wait is only the time until the scheduler next looks at its queue.
  Nanos noticeable() const { return 3 * step + 10 * kMillisecond; }
  // A request that loses less than this does not count as harmed.
  Nanos harmful() const { return std::max(10 * step, 100 * kMillisecond); }

  // Returns whether most of the request's gaps were far longer than a step, as beside the chunks of a long prompt. Such
  // gaps did not stand out in its reply, so they are not among its pauses.
  bool WasSlowThroughout(const requests::Request& request) const;
  // Returns the time between two of the request's tokens while nothing holds it up.
  Nanos UsualGap(const requests::Request& request) const;
  // Returns whether one of the request's recorded gaps is longer than ordinary decoding explains.
  bool IsPause(const requests::Request& request, const requests::Pause& gap) const {
    return gap.length > 2 * UsualGap(request) + 2 * kMillisecond;
  }
};

Pace MeasurePace(const requests::Table& table);

}  // namespace stepscope::latency
