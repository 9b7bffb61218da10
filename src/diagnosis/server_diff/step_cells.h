// Pairs the decode steps of two sides that had the same batch size and a similar context.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "diagnosis/servers/analysis.h"

namespace stepscope::server_diff {

// A value before and after.
template <typename T>
using Sides = std::array<T, 2>;

// The runs of one server with one configuration. There is at least one.
using Repeats = std::vector<const servers::Analysis*>;

// One side's steps in one cell of a rules::StepTable. Times are in seconds.
struct CellSteps {
  std::int64_t samples = 0;
  std::vector<double> times;          // At most a few hundred of each run's samples.
  double median = 0;                  // Of `times`.
  std::map<int, double> run_medians;  // By the run's index.
  double context = 0;                 // The mean tokens for each request, or 0 if that is not known.
  double tokens = 1;                  // What a request gained in a step, which speculative decoding raises above 1.
};

struct CellPair {
  std::int64_t batch = 0;
  Sides<CellSteps> sides;
  double context_growth = 0;  // How much longer the contexts were after, as a share. It is 0 if that is not known.
};

struct PairedCells {
  std::vector<CellPair> pairs;                          // In order of batch size.
  std::map<std::int64_t, Sides<std::int64_t>> samples;  // All samples by batch size, paired or not.
  bool by_context = true;  // It is false if a side does not give contexts, so that only batch sizes were matched.
};

PairedCells PairCells(const Sides<Repeats>& runs);

}  // namespace stepscope::server_diff
