#pragma once

#include <map>
#include <utility>
#include <vector>

#include "analysis/ranks/matched_groups.h"

namespace stepscope::ranks {

// Compares one rank's steps of one stage with the median of the other ranks of its group in the same steps. All times
// are totals.
struct Contrast {
  struct Pair {
    Nanos own = 0, others = 0;
  };
  struct KernelPair : Pair {
    const Digest::Kernel* kernel = nullptr;
  };
  std::int64_t steps = 0;
  Pair compute, host_idle;
  std::vector<KernelPair> kernels;  // In no order.
};

// Keyed by rank and stage. The entries point into the digests.
using Contrasts = std::map<std::pair<int, Stage>, Contrast>;

Contrasts ContrastRanks(const Traces& traces, const std::vector<MatchedGroup>& matched);

// Returns the kernels that take longer on this rank than on the others, per step, with the largest excess first.
std::vector<Imbalance> SlowerKernels(const Contrasts::value_type& contrast);
// Returns each kernel of each stage, on the rank where its excess is largest.
std::vector<Imbalance> LargestImbalances(const Contrasts& contrasts);

}  // namespace stepscope::ranks
