#pragma once

#include <string>
#include <vector>

#include "analysis/diff/loads.h"

namespace stepscope::diff {

// One rank of each run.
struct Comparison {
  Both<int> ranks;
  std::vector<StageChange> stages;
  std::vector<std::string> caveats;
  Both<bool> has_steps;
};

Comparison CompareStages(const Both<Runs>& runs, Both<int> ranks, bool on_host, double min_share);

}  // namespace stepscope::diff
