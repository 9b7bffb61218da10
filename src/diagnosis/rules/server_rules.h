#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

// Runs the rules that need only a server's vitals over time. They have no clock or input of their own, so the samples
// may come from a live server or from a file.
class ServerRules {
 public:
  ServerRules();

  // Takes the next sample, and returns what is wrong at its time. Pass the result through a FindingTracker.
  std::vector<findings::Finding> Check(const vitals::Sample& sample);

 private:
  vitals::Series series_;
  std::vector<std::function<std::optional<findings::Finding>(const vitals::Series&)>> rules_;
};

}  // namespace stepscope::rules
