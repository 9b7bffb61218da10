#pragma once

#include <map>
#include <string>

#include "monitor/observer/state.h"

// The caller holds the state's mutex.
namespace stepscope::observer {

// Gives each finding an incident, and ends those whose finding has gone.
class IncidentLog {
 public:
  void Update(State& state, Nanos now);
  // How many there have been of each code, and when the latest began and ended.
  void AddSamples(const State& state, metrics::Samples& out) const;

 private:
  std::map<std::string, double> counts_;
  int opened_ = 0;
};

// Whether its incident is still waiting for evidence.
bool IsPending(const State& state, const Finding& finding);

// The figures of the time since the last row, which is `length`.
history::Row MeasureRow(const State& state, Nanos length, Nanos now);

}  // namespace stepscope::observer
