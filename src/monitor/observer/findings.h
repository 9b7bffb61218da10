#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "monitor/observer/state.h"
#include "monitor/observer/trends.h"

namespace stepscope::observer {

// What is wrong at the moment, in plain words. A condition shows once it has held for a few seconds, and goes when it
// ends, so that a burst or a single odd reading raises nothing.
class Findings {
 public:
  // Gravest first. The caller holds the state's mutex.
  std::vector<Finding> Review(const State& state, Nanos now);

 private:
  std::map<std::string, Nanos> true_since_;
  std::set<std::string> shown_;  // By the last review.
  Trends trends_;
};

// How long a crash, a fault or a kill stays a finding: time enough for somebody to come and look.
inline constexpr Nanos kFaultShownFor = 900 * kSecond;

// Each adds what is true at this moment.
void CheckEngine(const State& state, Nanos now, std::vector<Finding>& out);
void CheckHardware(const State& state, Nanos now, std::vector<Finding>& out);
void CheckIdleGpu(const State& state, Nanos now, std::vector<Finding>& out);
void CheckRanks(const State& state, Nanos now, std::vector<Finding>& out);

// The busy threads of one name in one process that waited most for a core, as a share of their running and waiting.
struct CpuWait {
  double share = 0;
  std::string pid, threads;
};
std::optional<CpuWait> WorstCpuWait(const State& state, const metrics::Window& window);

// For each of the engine's GPUs, the share of the last seconds in which it ran anything.
std::vector<double> BusyShares(const State& state, Nanos now);
// Of the fullest of them.
std::optional<double> GpuMemoryUsed(const State& state);
// The highest share of the time in which the memory of a GPU that is surely the engine's was read or written.
std::optional<double> GpuMemoryTraffic(const State& state);

}  // namespace stepscope::observer
