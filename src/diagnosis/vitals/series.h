#pragma once

#include <deque>
#include <optional>

#include "base/core/units.h"
#include "diagnosis/vitals/vitals.h"

namespace stepscope::vitals {

// A server's vitals from the previous sample until `time_ns`, which may come from any clock that starts above 0.
struct Sample {
  Nanos time_ns = 0;
  Vitals vitals;
  bool starting = false;       // The server has not begun to serve yet.
  bool requests_held = false;  // Nobody serves the requests in its gauges: it is paused, or their clients have gone.
  bool disturbed = false;      // A pause, a stall or a profiler is holding it up, so its latencies are not typical.
};

// A server over time: its recent samples, oldest first. Each query covers the samples that were taken after `time`.
class Series {
 public:
  static constexpr Nanos kKeptFor = 60 * kSecond;

  // Samples must be added in the order of their times.
  void Add(const Sample& sample);
  const Sample& latest() const { return samples_.back(); }
  // Returns the time between the last two samples, or 0 if only one is kept.
  Nanos interval() const { return samples_.size() < 2 ? 0 : latest().time_ns - samples_.end()[-2].time_ns; }

  // Adds up a count. Returns null if no sample has it.
  std::optional<double> TotalAfter(Nanos time, std::optional<double> Vitals::*count) const;
  // Averages a gauge. A sample that lacks it counts as 0.
  double MeanAfter(Nanos time, std::optional<double> Vitals::*gauge) const;
  // Merges latencies. The result has no percentiles, since those cannot be merged.
  Latencies LatenciesAfter(Nanos time, Latencies Vitals::*histogram) const;

 private:
  std::deque<Sample> samples_;
};

}  // namespace stepscope::vitals
