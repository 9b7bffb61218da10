#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/rules/finding_tracker.h"
#include "diagnosis/rules/server_rules.h"
#include "monitor/observer/state.h"

// The rules that need the observer's state, and their incidents. The caller of each function holds the state's mutex.
namespace stepscope::observer {

// Runs these rules and those of diagnosis/rules.
class RuleRunner {
 public:
  // Returns what is wrong now, most severe first. Call it just before each of the store's checkpoints.
  std::vector<Finding> Run(State& state, Nanos now);

 private:
  // Gives the rules about the server a sample for each scrape, and keeps their findings until the next.
  void CheckServer(State& state, const vitals::Vitals& vitals, Nanos now);

  // Returns the description of the server, which is renewed when the console has added to it, and once a minute.
  const deployment::Server& DescribeServer(const State& state, const engines::Engine* scraped, Nanos now);

  deployment::Server server_;
  int described_revision_ = -1;
  Nanos described_ns_ = 0;
  rules::ServerRules server_rules_;
  vitals::Sample sample_;  // The latest.
  std::vector<Finding> server_findings_;
  rules::FindingTracker tracker_;
  Nanos previous_ns_ = 0, scrape_ns_ = 0;
};

// A crash, a fault or a kill stays a finding for this long, so that somebody has time to see it.
inline constexpr Nanos kFaultShownFor = 900 * kSecond;

// Each adds a finding for every condition that holds now.
void CheckHardware(const State& state, const vitals::Vitals& vitals, Nanos now, std::vector<Finding>& out);
void CheckRanks(const State& state, Nanos now, std::vector<Finding>& out);

struct CpuWait {
  double share = 0;  // The time spent waiting for a core, as a share of the time spent running or waiting.
  std::string pid, threads;
};
// Among the groups of busy threads that share a name and a process, returns the one that waited most for a core.
std::optional<CpuWait> WorstCpuWait(const State& state, const metrics::Window& window);

// For each of the engine's GPUs, returns the share of the last few seconds in which it ran anything.
std::vector<double> BusyShares(const State& state, Nanos now);
// Returns a gauge's maximum over the engine's GPUs. `assume_ours` also counts GPUs whose owner is not known.
std::optional<double> MaxOverGpus(const State& state, const char* gauge, bool assume_ours);

// Opens an incident for each new finding, and ends the incidents whose finding has gone.
class IncidentLog {
 public:
  void Update(State& state, Nanos now);
  // Adds series that give the number of incidents of each code, and the start and end of the latest.
  void AddSamples(const State& state, metrics::Samples& out) const;

 private:
  std::map<std::string, double> counts_;
  int opened_ = 0;
};

}  // namespace stepscope::observer
