#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/diff/estimate.h"

namespace stepscope::diff {

// One rank of one side, over all its runs and traces. It points into their digests.
struct Side {
  struct Use {
    const Digest::Use* use = nullptr;
    const Digest::Kernel* kernel = nullptr;
  };
  struct Step {
    const Digest::Step* step = nullptr;
    std::size_t first_use = 0;  // Where its trace's uses begin in `uses`.
    int run = 0;
  };
  std::vector<Use> uses;
  std::vector<Step> steps;
  std::size_t incomplete = 0;  // Steps that were left out.
  bool whole_as_step = false;
  bool has_stacks = false;
};

// Only traces of a CPU, or only those of a GPU.
Side SideOf(const Runs& runs, int rank, bool on_host);

// Steps that may be compared with each other. One side may have none.
struct LikeSteps {
  engines::Load load;
  Both<std::vector<Side::Step>> steps;

  bool compared() const { return !steps.before.empty() && !steps.after.empty(); }
  // Without values. Its weight is the number of steps on the side that has fewer.
  Sample EmptySample() const;
};

// By stage; in each, the compared ones first. Adds to `caveats` what had to be assumed.
std::vector<LikeSteps> SortIntoLoads(const Both<Side>& sides, std::vector<std::string>& caveats);

}  // namespace stepscope::diff
