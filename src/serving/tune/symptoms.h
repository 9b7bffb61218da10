#pragma once

#include <set>
#include <thread>

#include "base/os/clock.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/rules/stretch.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/bench/bench_result.h"
#include "serving/server/server.h"
#include "serving/tune/objective.h"

namespace stepscope::tune {

// Returns the symptoms that come from the server's limits. `scraped` adds up the scrapes during the run. A short run
// has few of them or none, so the run's own totals and its number of concurrent requests count too.
std::set<engines::Symptom> FindLimitSymptoms(rules::Stretch scraped, const bench::BenchRun& run,
                                             const deployment::Server& server);

// Detects the symptoms of one benchmark run. From its construction until Finish(), it scrapes the server's metrics
// twice a second and measures the CPU time of the process that listens on the server's port.
class SymptomDetector {
 public:
  SymptomDetector(const server::Server& server, deployment::Server description);

  // Stops scraping, and adds the symptoms that `run` showed.
  void Finish(const bench::BenchRun& run, const Objective& objective, std::set<engines::Symptom>& symptoms);

 private:
  double FrontEndSeconds() const;
  void ScrapeUntil(const std::stop_token& stop, net::Request request);

  const server::Server& server_;
  const os::Stopwatch since_;
  int front_end_ = 0;  // The listener's pid, or 0 if it is not on this machine.
  double front_end_seconds_ = 0;
  // Until Finish(), only the scraper's thread uses these two.
  deployment::Server description_;
  rules::Stretch scraped_;
  std::jthread scraper_;
};

}  // namespace stepscope::tune
