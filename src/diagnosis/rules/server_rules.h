#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/limit_monitor.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

// Runs the rules that need only a live server's vitals: those about its limits, and those that raise an alarm on a
// symptom, which are a growing queue and a high latency. They have no clock or input of their own.
class ServerRules {
 public:
  ServerRules();

  // Takes the next sample, and returns what is wrong at its time. Pass the result through a FindingTracker.
  std::vector<findings::Finding> Check(const vitals::Sample& sample, const deployment::Server& server);

 private:
  LimitMonitor limits_;
  vitals::Series series_;
  std::vector<std::function<std::optional<findings::Finding>(const vitals::Series&)>> symptom_rules_;
};

}  // namespace stepscope::rules
