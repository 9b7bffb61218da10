#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include "base/core/units.h"
#include "diagnosis/vitals/vitals.h"

namespace stepscope::vitals {

// Decode steps that ran one after another at one batch size, with no prefill or idle time between them.
struct DecodeSteps {
  std::int64_t batch = 0;  // The requests on one data-parallel rank.
  Nanos step = 0;          // The mean time of a step.
  double context = 0;      // The tokens in the KV cache for each request, or 0 if that is not known.
};

// One forward pass over prompts, from an engine that logs each of them. Its tokens are the sample's input tokens.
struct PrefillPass {
  double requests = 0;
  double decoding = 0;   // The other requests that were running, and had to wait for it.
  Nanos at_most = 0;     // It cannot have taken longer than this, which may include idle time. 0 is no bound.
  Nanos time = 0;        // Its own time, if the engine logs that.
  bool is_full = false;  // It filled a chunk, so it could not have admitted more requests.
};

// A pass over prompts within a longer interval.
struct LoggedPass {
  PrefillPass pass;
  double tokens = 0;  // Those that it computed.
  Nanos end_ns = 0;
  bool after_decode = false;  // A step without prompts ran since the previous pass.
};

// A server's vitals during an interval that ends at `time_ns`, which may come from any clock that starts above 0.
struct Sample {
  Nanos time_ns = 0;
  Vitals vitals;
  bool starting = false;       // The server has not begun to serve yet.
  bool requests_held = false;  // Nobody serves the requests in its gauges: it is paused, or their clients have gone.
  bool disturbed = false;      // A pause, a stall or a profiler is holding it up, so its latencies are not typical.

  // The interval's length. If it is 0, the interval began at the previous sample. Otherwise the server was idle between
  // that sample and the start of this one.
  Nanos length = 0;
  bool decode_only = false;  // It is known that no prefill ran in the interval.
  bool silent =
      false;  // A log has no load line for the interval, although requests were running. Gauges are as before.
  bool waits_for_peer = false;  // The queue of this prefill or decode worker is caused by the other kind of worker.
  double state_usage = 0;       // Of a hybrid model's state cache, from 0 to 1, on the fullest rank.
  std::optional<DecodeSteps> steps;
  std::optional<PrefillPass> prefill;
  // Every pass of the interval, if the engine logs them beside its totals. A sample that has these must not be kept.
  std::optional<std::span<const LoggedPass>> passes;
  // The scheduler was stopped for this long since the previous sample, by garbage collection and by compilation.
  Nanos collector_pause = 0, compiler_pause = 0;
  int compilations = 0;  // The kernels that were compiled while serving, whether or not their time is known.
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
