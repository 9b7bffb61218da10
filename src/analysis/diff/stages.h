#pragma once

#include <string>
#include <vector>

#include "analysis/diff/step_groups.h"

namespace stepscope::diff {

// The comparison of one rank from each run.
struct RankComparison {
  Both<int> ranks;
  std::vector<StageChange> stages;
  std::vector<std::string> caveats;
  Both<bool> has_steps;
};

RankComparison CompareStages(const Both<Runs>& runs, Both<int> ranks, bool on_host, double min_share);

}  // namespace stepscope::diff
