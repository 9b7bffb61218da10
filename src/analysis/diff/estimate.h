#pragma once

#include <vector>

#include "analysis/diff/diff.h"

namespace stepscope::diff {

// The values of one quantity in the steps of one load.
struct Sample {
  Both<std::vector<Nanos>> values;  // Neither is empty.
  Both<std::vector<int>> runs;      // The run of each value, counting from 0.
  double weight = 1;
  // The load's step time. The spread is assumed to grow with it, so that loads can share one estimate.
  Nanos scale = 1;
};

// For kKernel, a value of 0 means that the kernel did not run in that step.
enum class Quantity : std::uint8_t { kStep, kKernel };

// Estimates a time on both sides, and the noise of their difference.
//
// A side's time is the weighted mean of the samples' medians. A kernel that runs in only some steps counts by their
// share. The noise is the 99% interval of the difference, from the spread of steps around their medians, which assumes
// that steps vary independently. With several runs, a side's time is the mean of its runs' times, and the noise is at
// least the 95% interval of the difference between those means.
Change Estimate(const std::vector<Sample>& samples, Quantity quantity);

}  // namespace stepscope::diff
