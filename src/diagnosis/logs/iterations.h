#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "diagnosis/logs/load_tracker.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::logs {

// Collects the steps that an engine logs one by one beside its totals for each interval, as vLLM can. Only the first
// data-parallel rank that logs a step is followed.
//
// What a line's time covers depends on the release and the executor, and may be only a small part of its step. So a
// pass over prompts takes at least the time since the line before, if requests were running. The times of decode steps
// are used only while they add up to the time that passes between the lines.
class Iterations {
 public:
  // The steps of one interval.
  struct Group {
    std::vector<vitals::LoggedPass> passes;
    std::optional<vitals::DecodeSteps> steps;  // At the commonest batch.
    Nanos first_ns = 0, last_ns = 0;           // Both are 0 if there was no step.
    double input_tokens = 0, output_tokens = 0, most_running = 0;
  };

  void Add(const LoadLine& line);
  // Returns the time between the first and the latest step that have not been taken.
  Nanos length() const { return group_.last_ns - group_.first_ns; }
  // Returns the steps since the previous call.
  Group Take();

 private:
  struct Decodes {
    std::int64_t count = 0;
    double milliseconds = 0;
  };

  void CompareWithClock(const LoadLine& line);

  Group group_;
  std::map<std::int64_t, Decodes> decodes_;  // By their batch.
  std::optional<double> rank_;
  Nanos previous_ns_ = 0;
  bool after_decode_ = false;
  // A run of decode steps is timed from one tick of the log's clock to a later one.
  Nanos run_begin_ns_ = 0;
  double run_milliseconds_ = 0;
  double logged_milliseconds_ = 0, passed_milliseconds_ = 0;  // Over all such runs.
};

}  // namespace stepscope::logs
