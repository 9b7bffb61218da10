#pragma once

#include <vector>

#include "diagnosis/logs/rank_balance.h"
#include "diagnosis/logs/sample_writer.h"

namespace stepscope::logs {

// Notes what an engine's interval lines show and the samples leave out, since those add up the ranks and do not count
// deferred requests. Each of these notes keeps the report from calling the server healthy, or changes its advice.
class IntervalNotes {
 public:
  // An idle rank logs nothing, so `ranks` may lack some.
  void Add(const std::vector<RankLoad>& ranks, double input_rate, double output_rate, double seconds);
  void Write(SampleWriter& writer) const;

 private:
  void AddPace(const RankLoad& total, double input_rate, double output_rate, double seconds);

  // Consecutive intervals of pure decoding at under one token a second for each request.
  struct SlowRun {
    double intervals = 0, seconds = 0, tokens = 0, request_seconds = 0;
  };

  RankLoad latest_;  // The requests of all ranks, and the usage of the fullest.
  bool has_tokens_ = false;
  double busy_seconds_ = 0;
  RankBalance balance_;
  rules::Gauge deferred_;  // While they were many.
  SlowRun slow_, longest_slow_;
};

}  // namespace stepscope::logs
