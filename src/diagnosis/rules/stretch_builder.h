#pragma once

#include <optional>

#include "diagnosis/deployment/server.h"
#include "diagnosis/rules/long_prefill_tracker.h"
#include "diagnosis/rules/slowdown_tracker.h"
#include "diagnosis/rules/stretch.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

// Adds one server's samples to stretches. It remembers what a sample must be compared with, such as the earlier hit
// rate and step times, so the caller may begin a new stretch at any sample.
class StretchBuilder {
 public:
  // Samples must come in the order of their times. The server's limits may change between calls.
  void Add(const vitals::Sample& sample, const deployment::Server& server, Stretch& stretch);
  // Forgets all but the step times, which a restart should not change.
  void Restart() { load_ = {}; }

  // Returns the time at which the sample's interval began.
  Nanos StartOf(const vitals::Sample& sample) const;

 private:
  // The prefix cache's hit rate since the server was last idle.
  struct Hits {
    double tokens = 0;                            // All input tokens.
    double recent_tokens = 0, recent_cached = 0;  // These decay as about one cache's worth of tokens passes.
    double rate = 0, best = 0;
    double most_running = 0;
  };

  struct Load {
    Nanos previous_ns = 0, busy_ns = 0, first_busy_ns = 0;
    double waiting = 0;
    std::optional<double> kv_usage;
    double stall = 0;  // The seconds since the last progress.
    Hits hits;
    LongPrefillTracker long_prefills;
  };

  void AddQueue(const vitals::Sample& sample, double seconds, const deployment::Limits& limits, Stretch& stretch) const;
  void AddHits(const vitals::Vitals& now, double seconds, const deployment::Limits& limits, Stretch& stretch);
  void AddPauses(const vitals::Sample& sample, Stretch& stretch) const;
  void AddSteps(const vitals::Sample& sample, double seconds, const deployment::Server& server, Stretch& stretch);

  Load load_;
  SlowdownTracker slowdown_;
};

}  // namespace stepscope::rules
