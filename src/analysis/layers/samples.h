#pragma once

#include <vector>

#include "analysis/layers/passes.h"

namespace stepscope::layers {

struct LayerTimes {
  Nanos time = 0, compute = 0;  // As in Layer.
  Nanos mixer = 0;
};

// One pass as it ran in one step.
struct Sample {
  const timeline::Step* step = nullptr;
  const Pass* pass = nullptr;
  std::vector<LayerTimes> layers;
};

// The samples of one stage, which all have the same number of layers.
struct Samples {
  const timeline::Timeline& timeline;
  const std::vector<Traits>& traits;
  std::vector<Sample> all;

  // Each layer's median over the samples.
  std::vector<Nanos> Medians(Nanos LayerTimes::*part) const;
  // A few that launch what most do, spread over the recording. Never empty.
  std::vector<const Sample*> Typical() const;
  // For each layer, its rows of trace.gpu.
  std::vector<std::vector<Row>> EventsOf(const Sample& sample) const;
  Kernel Describe(Row event, Nanos time) const;
};

// Sets `stage.kinds` and each layer's kind.
void SortIntoKinds(const Samples& samples, StageLayers& stage);
std::vector<Outlier> FindOutliers(const Samples& samples, const std::vector<Kind>& kinds);

}  // namespace stepscope::layers
