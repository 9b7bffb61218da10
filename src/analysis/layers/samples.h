#pragma once

#include <vector>

#include "analysis/layers/layers.h"
#include "trace/timeline/call_tree.h"

namespace stepscope::layers {

using model::kNoRow, model::Row, passes::Pass, passes::KernelTraits;

// One launch, reduced to what decides its layer.
struct Launch {
  Row kernel = 0;
  Row module = kNoRow;  // The innermost module's node in the call tree.

  bool operator==(const Launch&) const = default;
};

// Returns every run of two or more layers that the module frames show.
std::vector<Pass> PassesByModules(const std::vector<Launch>& launches, const std::vector<KernelTraits>& traits,
                                  const timeline::CallTree& tree);

struct LayerTimes {
  Nanos time = 0, compute = 0;  // As in Layer.
  Nanos mixer = 0;              // The time of the kernels that mix tokens, by attention or by a recurrence.
};

// A sample is one pass as it ran in one step.
struct Sample {
  const timeline::Step* step = nullptr;
  const Pass* pass = nullptr;
  std::vector<LayerTimes> layers;
};

// Holds the rows of trace.gpu for each layer of a sample.
using LayerEvents = std::vector<std::vector<Row>>;
LayerEvents EventsOf(const timeline::Timeline& timeline, const Sample& sample);

// The samples of one stage, which all have the same number of layers. There is at least one.
struct Samples {
  Samples(const timeline::Timeline& source, std::vector<Sample> samples);

  const timeline::Timeline& timeline;
  const std::vector<KernelTraits>& traits = timeline.traits;
  std::vector<Sample> all;
  const Pass* main_pass = nullptr;   // The pass that most samples run.
  std::vector<LayerEvents> typical;  // A few samples of that pass, spread over the recording. Never empty.

  // Returns each layer's median over the samples.
  std::vector<Nanos> Medians(Nanos LayerTimes::*part) const;
  Kernel Describe(Row event, Nanos time) const;
};

// Sets `stage.kinds` and each layer's kind.
void SortIntoKinds(const Samples& samples, StageLayers& stage);
std::vector<Outlier> FindOutliers(const Samples& samples, const std::vector<Kind>& kinds);

}  // namespace stepscope::layers
