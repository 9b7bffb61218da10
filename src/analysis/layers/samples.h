#pragma once

#include <vector>

#include "analysis/layers/by_modules.h"
#include "analysis/layers/layers.h"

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

// For each layer of a sample, its rows of trace.gpu.
using LayerEvents = std::vector<std::vector<Row>>;

// The samples of one stage, which all have the same number of layers. There is at least one.
struct Samples {
  Samples(const timeline::Timeline& of, std::vector<Sample> samples);

  const timeline::Timeline& timeline;
  const std::vector<Traits>& traits = timeline.traits;
  std::vector<Sample> all;
  const Pass* usual = nullptr;       // What most of them launch.
  std::vector<LayerEvents> typical;  // A few of those, spread over the recording. Never empty.

  // Each layer's median over the samples.
  std::vector<Nanos> Medians(Nanos LayerTimes::*part) const;
  Kernel Describe(Row event, Nanos time) const;
};

// Sets `stage.kinds` and each layer's kind.
void SortIntoKinds(const Samples& samples, StageLayers& stage);
std::vector<Outlier> FindOutliers(const Samples& samples, const std::vector<Kind>& kinds);

}  // namespace stepscope::layers
