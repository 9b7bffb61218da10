#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diff/estimate.h"

namespace stepscope::diff {

// One rank of one side, across all its runs and traces. It points into their digests.
struct Side {
  struct Use {
    const Digest::Use* use = nullptr;
    const Digest::Kernel* kernel = nullptr;
  };
  struct Step {
    const Digest::Step* step = nullptr;
    std::size_t first_use = 0;  // The index in `uses` at which its trace's uses begin.
    int run = 0;
    std::string_view server;  // Empty unless its run has several servers.
  };
  std::vector<Use> uses;
  std::vector<Step> steps;
  std::size_t incomplete = 0;  // The number of incomplete steps that were left out.
  bool whole_as_step = false;
  bool has_stacks = false;
};

// `on_host` selects either the traces of CPU inference or those of a GPU.
Side SideOf(const Runs& runs, int rank, bool on_host);

// Steps that can be compared with each other. One side may have none.
struct StepGroup {
  engines::Load load;
  std::string_view server;  // Set if both sides have several servers, whose steps are then kept apart.
  Both<std::vector<Side::Step>> steps;

  bool compared() const { return !steps.before.empty() && !steps.after.empty(); }
  // Returns a sample without values, whose weight is the number of steps on the side that has fewer.
  Sample EmptySample() const;
};

// Groups steps by their exact load, and then joins a group that only one side has to the nearest similar group that
// only the other side has. The result is ordered by stage, with the compared groups first. Adds any assumptions to
// `caveats`.
std::vector<StepGroup> GroupSteps(const Both<Side>& sides, std::vector<std::string>& caveats);

}  // namespace stepscope::diff
