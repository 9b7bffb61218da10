#pragma once

#include <set>
#include <thread>

#include "base/os/clock.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/bench/bench_result.h"
#include "serving/server/server.h"
#include "serving/tune/objective.h"
#include "serving/tune/settings.h"

namespace stepscope::tune {

// Looks at the server's gauges and its front end's CPU time from its making until Finish().
class SymptomWatch {
 public:
  SymptomWatch(const server::Server& server, Settings settings);

  // Adds what the run between them showed.
  void Finish(const bench::BenchRun& run, const Objective& objective, std::set<engines::Symptom>& symptoms);

 private:
  double FrontEndSeconds() const;

  const server::Server& server_;
  const Settings settings_;
  const os::Stopwatch since_;
  int front_end_ = 0;  // 0 where it is not on this machine.
  double front_end_seconds_ = 0;
  int readings_ = 0, with_queue_ = 0;
  double cache_usage_ = 0;
  std::jthread reader_;
};

}  // namespace stepscope::tune
