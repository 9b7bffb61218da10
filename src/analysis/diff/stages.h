#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/diff/step_groups.h"

// The steps of a comparison, which Compare() runs for each pair of ranks.
namespace stepscope::diff {

// The comparison of one rank from each run.
struct RankComparison {
  Both<int> ranks;
  std::vector<StageChange> stages;
  std::vector<std::string> caveats;
  Both<bool> has_steps;
};

RankComparison CompareStages(const Both<Runs>& runs, Both<int> ranks, bool on_host, double min_share);

// Fills in the stage's categories, roles, kernels and operators from its compared loads.
void CompareKernels(const Both<Side>& sides, const std::vector<const StepGroup*>& loads, double min_share,
                    StageChange& stage);

// Maps each use of a kernel that vanished to the use that does its work in `after`.
//
// Uses are matched by module, operator, shapes, category or role, with the strictest rule first. Kernels in a CUDA
// graph may have none of those, so the rest are matched by their position and launch count in `examples`, which are two
// similar steps. `times` is each use's time per step, and 0 for a use that is not in the compared steps.
std::map<std::size_t, std::size_t> FindReplacements(const Both<Side>& sides, const Both<std::vector<double>>& times,
                                                    const Both<Side::Step>& examples);

// Collects what the gate checks: on each rank, the period of each stage and of each load that has enough steps.
results::GateInput CollectGateInput(const std::vector<RankComparison>& comparisons);

}  // namespace stepscope::diff
