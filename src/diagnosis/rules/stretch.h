#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/core/units.h"

namespace stepscope::rules {

// Engines hold a little of the KV cache back, so a full one reads below 100%.
inline constexpr double kFullCacheUsage = 0.9;

// A figure that is averaged over time.
class Gauge {
 public:
  void Add(double value, double seconds) {
    sum_ += value * seconds;
    seconds_ += seconds;
    max_ = std::max(max_, value);
    last_ = value;
  }
  void Add(const std::optional<double>& value, double seconds) {
    if (value) Add(*value, seconds);
  }
  void Append(const Gauge& later);

  bool known() const { return seconds_ > 0; }
  // Each of these is 0 if the figure is not known.
  double mean() const { return known() ? sum_ / seconds_ : 0; }
  double max() const { return max_; }
  double last() const { return last_; }
  double sum() const { return sum_; }  // The integral over time.

 private:
  double sum_ = 0, seconds_ = 0, max_ = 0, last_ = 0;
};

// Adds to a count that is empty until some sample has it.
inline void AddCount(std::optional<double>& total, const std::optional<double>& count) {
  if (count) total = total.value_or(0) + *count;
}

// Events that each took some time.
struct Events {
  double count = 0, seconds = 0, longest = 0;

  void Add(double length) { Append({1, length, length}); }
  void Append(const Events& later);
};

struct LatencyTotals {
  double count = 0, seconds = 0;
  double slow_count = 0, slow_seconds = 0;  // As in vitals::Latencies.

  void Append(const LatencyTotals& later);
  double mean() const { return count > 0 ? seconds / count : 0; }
};

// The highest number of running requests that was seen beside a queue, and for how long it stayed within 3% of that.
struct Plateau {
  double running = 0, seconds = 0, samples = 0;

  void Append(const Plateau& later);
};

// The state of the server while requests waited. Times are in seconds.
struct QueueTotals {
  double seconds = 0;
  // Each second counts in at most one of these.
  double full_cache = 0;   // The KV cache had no room for another request.
  double at_limit = 0;     // The running requests were at their limit.
  double refused = 0;      // Neither held, but the scheduler only decoded, and admitted nobody.
  double prefilling = 0;   // Neither held, and the scheduler was admitting requests.
  double for_peer = 0;     // The other kind of worker held the requests back.
  double full_states = 0;  // The part of `at_limit` in which a hybrid model's state cache was full.
  Gauge running, waiting, kv_usage;
  Plateau plateau;
  double moment = 0;  // The integral of the queue's length times the time since the stretch began.
};

// Decode steps, and how they compare with earlier steps that had at least as large a batch and context.
struct StepTotals {
  struct Example {
    std::int64_t batch = 0;
    Nanos step = 0, earlier = 0;
    double ratio() const { return Share(step, earlier); }
  };

  Gauge seconds;                  // The time of a step.
  double compared = 0, slow = 0;  // Numbers of samples.
  Example worst;
};

// A server's samples over some period, added up. Every rule about a server's limits reads one of these, whether it
// covers the last minute of a live server, a benchmark, a phase of a log or the time between two scrapes. Stretches can
// be joined without loss, so a log of any length fits in bounded memory. Times of type double are in seconds.
struct Stretch {
  Nanos start_ns = 0, end_ns = 0;
  std::int64_t samples = 0;
  double busy = 0;  // The time with requests. The gauges cover only this time.

  Gauge running, waiting, kv_usage;
  Gauge hit_rate;  // Of the prefix cache, with offloaded memory.
  Gauge external_hit_rate, accept_length, draft_length;
  std::optional<double> input_tokens, cached_tokens, output_tokens, evicted_tokens, preemptions;
  LatencyTotals first_token, between_tokens, queue_time, prefill_time;

  QueueTotals queue;
  StepTotals steps;
  double best_hit_rate = 0;  // The highest to which the hit rate had risen under the same load.
  Gauge hit_rate_drop;       // How far it lay below that.
  double lost_hits = 0;      // The time in which it was at most half of the highest.
  double eager = 0;          // The time in which decode steps ran outside graphs.
  Gauge eager_batch;
  double graphed_batch = 0;  // The largest batch that is known to have run in a graph.
  Events long_prefills;      // Those that held up other requests.
  double longest_prompt = 0;
  bool delays_first_tokens = false;  // Most of their harm was to new requests. Only single requests show that.
  double most_stalled = 0;  // The most requests that one long prefill kept from decoding, or 0 if that is not known.
  // The times with requests in which the server reported no progress, and in which its log reported nothing.
  double stalled = 0, silent = 0;
  double longest_stall = 0;  // The longest unbroken time of either kind.
  Events collections, compilations, warm_up_compilations;

  void Append(const Stretch& later);
  double length() const { return Share(end_ns - start_ns, kSecond); }
  // Returns the prefix cache's hit rate: from the counts if they are known, and otherwise the engine's own average.
  double HitRate() const {
    return cached_tokens && input_tokens > 0 ? *cached_tokens / *input_tokens : hit_rate.mean();
  }
  // Returns a time as a share of the busy time.
  double ShareOfBusy(double seconds) const { return busy > 0 ? std::min(1.0, seconds / busy) : 0; }
};

}  // namespace stepscope::rules
