#pragma once

#include <vector>

#include "analysis/diff/diff.h"

namespace stepscope::diff {

// One quantity in the steps of one load.
struct Sample {
  Both<std::vector<Nanos>> values;  // Neither is empty.
  Both<std::vector<int>> runs;      // Of each value, counting from 0.
  double weight = 1;
  Nanos scale = 1;  // The load's step time. Spread is taken to grow with it, so that loads can share an estimate.
};

// kKernel: a step with 0 is one in which it did not run.
enum class Quantity : std::uint8_t { kStep, kKernel };

// The weighted mean of the samples' medians, and what the spread between their steps and runs says of its change.
Change Estimate(const std::vector<Sample>& samples, Quantity quantity);

// Of all steps, where each sample's steps share its weight.
Nanos WeightedMedian(const std::vector<Sample>& samples, int side);

}  // namespace stepscope::diff
