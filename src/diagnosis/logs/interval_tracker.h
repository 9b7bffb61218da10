#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/logs/interval_notes.h"
#include "diagnosis/logs/iterations.h"
#include "diagnosis/logs/load_tracker.h"
#include "diagnosis/logs/sample_writer.h"

namespace stepscope::logs {

// Reads the load of an engine that logs its rates and gauges at a fixed interval, as vLLM does.
//
// The lines that the data-parallel ranks write together make one sample. A line is left out of the log if it and the
// line before have no tokens, so a long gap after a line with tokens means that the logger itself was held up.
//
// A prompt's tokens are counted only with its first output token, so a line without any may still hide a prefill. An
// interval is therefore called steady only if the KV cache grew by no more than the output, and the next line agrees.
// For that reason each sample is written one interval late.
//
// If each step is logged too, a sample gets the steps that came before its line.
class IntervalTracker : public LoadTracker {
 public:
  IntervalTracker(const engines::LogTraits& traits, SampleWriter& writer);

  Nanos Add(const LoadLine& line) override;
  void Finish(Nanos running_until) override;
  bool LogsEveryRequest() const override { return true; }

 private:
  // The totals of the lines of one interval.
  struct Interval {
    Nanos time = 0;  // 0 if there is no such interval.
    double ranks = 0, running = 0, busiest = 0, waiting = 0, finished = 0;
    double input_rate = 0, output_rate = 0, accepted_rate = 0;
    std::optional<double> usage;
    rules::Gauge hit_rate, external_hit_rate, accept_length, draft_length;  // Over the ranks.
    bool lacks_accepted_rate = false;
    std::vector<RankLoad> loads;
    Iterations::Group iterations;

    bool has_tokens() const { return input_rate > 0 || output_rate > 0; }
  };
  struct Source {
    double rank = 0;
    std::string process;
  };

  void AddLine(const LoadLine& line);
  Nanos AddIteration(const LoadLine& line);
  // Writes a sample for steps that no interval's line has followed.
  void WriteIterations();
  void AddDetail(const Figures& figures);
  // Writes the interval that was held back, and holds back the one that was being read.
  void Advance();
  void LearnInterval();
  void WriteHeld();
  std::optional<vitals::DecodeSteps> SteadySteps(double seconds);

  SampleWriter& writer_;
  IntervalNotes notes_;
  Iterations iterations_;
  bool has_iterations_ = false;
  Interval before_, held_, next_;
  // The samples of `held_` and `next_` take turns here. Until one is written, it has only the interval's events.
  std::array<vitals::Sample, 2> samples_;
  vitals::Sample *held_sample_ = &samples_.front(), *next_sample_ = &samples_.back();
  std::vector<Source> sources_;  // Of the lines in `next_`.
  double line_output_rate_ = 0;  // Of the latest line, to which the details belong.
  Nanos interval_ = 10 * kSecond, previous_gap_ = 0;
  bool speculates_ = false, logs_drafts_ = false;
  double least_capacity_ = 0;   // Stands for one rank's KV cache tokens where the log does not give them.
  vitals::DecodeSteps steady_;  // The latest.
};

}  // namespace stepscope::logs
