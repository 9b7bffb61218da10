#pragma once

#include <vector>

#include "trace/synth/options.h"

namespace stepscope::synth {

struct RankCoordinates {
  int rank = 0, tensor = 0, data = 0, pipeline = 0, expert = 0;
};
RankCoordinates CoordinatesOf(const Options& options, int rank);

enum class Axis { kTensor, kPipeline, kData, kExpert };

struct Group {
  int name = 0;  // The process group's name. No two groups of a run share one.
  std::vector<int> ranks;
};
Group GroupOf(const Options& options, int rank, Axis axis);

}  // namespace stepscope::synth
