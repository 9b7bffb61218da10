#pragma once

#include <map>
#include <utility>
#include <vector>

#include "analysis/ranks/matched_groups.h"

namespace stepscope::ranks {

// One rank's steps of one stage, beside the median of the others of its group in the very same steps. All are totals.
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

// By rank and stage. They point into the digests.
using Contrasts = std::map<std::pair<int, Stage>, Contrast>;

Contrasts ContrastRanks(const Traces& traces, const std::vector<MatchedGroup>& matched);

// The kernels that take this rank longer than the others, per step; largest excess first.
std::vector<Imbalance> SlowerKernels(const Contrasts::value_type& contrast);
// Each kernel of each stage on the rank where its excess is largest.
std::vector<Imbalance> LargestImbalances(const Contrasts& contrasts);

}  // namespace stepscope::ranks
