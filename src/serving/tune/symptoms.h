#pragma once

#include <set>
#include <thread>

#include "base/os/clock.h"
#include "diagnosis/rules/saturation.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/bench/bench_result.h"
#include "serving/server/server.h"
#include "serving/tune/objective.h"
#include "serving/tune/settings.h"

namespace stepscope::tune {

// Detects the symptoms of one benchmark run. From its construction until Finish(), it scrapes the server's metrics
// twice a second and measures the CPU time of the process that listens on the server's port.
class SymptomDetector {
 public:
  SymptomDetector(const server::Server& server, ServerSettings settings);

  // Stops scraping, and adds the symptoms that `run` showed.
  void Finish(const bench::BenchRun& run, const Objective& objective, std::set<engines::Symptom>& symptoms);

 private:
  double FrontEndSeconds() const;

  const server::Server& server_;
  const ServerSettings settings_;
  const os::Stopwatch since_;
  int front_end_ = 0;  // The listener's pid, or 0 if it is not on this machine.
  double front_end_seconds_ = 0;
  rules::Saturation saturation_;
  std::jthread scraper_;
};

}  // namespace stepscope::tune
