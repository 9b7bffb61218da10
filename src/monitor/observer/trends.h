#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "monitor/observer/state.h"

namespace stepscope::observer {

// Findings that take the past: latency that leaves its baseline, and a queue that keeps growing.
class Trends {
 public:
  // Call at every tick. Adds what is true at this moment.
  void Check(const State& state, Nanos now, std::vector<Finding>& out);

 private:
  // One latency in a few seconds, and the load that it was under.
  struct Reading {
    double seconds = 0;
    double requests = 0;  // At once.
    double prefill = 0;   // How much of it there was, in a unit of that latency's own.
  };
  struct Watch {
    const char* name;
    double least_rise_s;
    std::deque<Reading> baseline;
    int bad_blocks = 0;  // In a row.
    Nanos since_ns = 0;
    std::string evidence;

    void Judge(const std::optional<Reading>& reading, Nanos start);
  };

  void EndBlock(const State& state, Nanos now);

  Watch between_tokens_{"The time between tokens", 0.005}, first_token_{"The time to the first token", 0.25};
  std::deque<double> queues_;  // The mean of each of the last blocks.
  std::optional<Finding> growing_;
  Nanos block_start_ns_ = 0, disturbed_ns_ = 0;
  double ticks_ = 0, running_ = 0, waiting_ = 0;  // Sums over the block.
};

}  // namespace stepscope::observer
