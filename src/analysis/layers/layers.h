#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/passes/passes.h"
#include "trace/timeline/timeline.h"

// Finds and times the model's repeating layer. Layers count from 0 on each rank, and each starts at its input norm. A
// pass is one run through all layers, and most steps have one. Module frames mark the layers if the trace has them;
// otherwise they are inferred from the sequence of kernels.
namespace stepscope::layers {

using passes::Method;

struct Kernel {
  std::string name;
  std::string label;
  std::string module;  // The last two classes of its path, or empty.
  catalog::Category category = catalog::Category::kOther;
  Nanos time = 0;  // The median time of one launch.
  llm::Role role = llm::Role::kNone;
};

// A kind is a set of layers that do the same work, so that their times can be compared.
struct Kind {
  std::string name;  // "linear attention + MoE"
  std::vector<int> layers;
  Nanos time = 0;               // The median over its layers.
  std::vector<Kernel> kernels;  // The kernels of one typical layer, in order.
};

// A layer's times are medians over the passes.
struct Layer {
  int kind = 0;
  Nanos time = 0;     // The union of its kernels' own times.
  Nanos compute = 0;  // The same without collectives, whose length includes waiting for other ranks.
};

// A layer whose `compute` time is well above that of its kind in most passes.
struct Outlier {
  int layer = 0;
  double ratio = 0;
  Nanos excess = 0;  // In one pass.
  int slow_passes = 0;
  Kernel kernel;               // The kernel that adds most to the excess.
  Nanos kernel_typical = 0;    // Its time in the other layers of the kind, or 0 if they do not run it.
  double kernel_share = 0;     // Its share of the excess. A small share means that the whole layer is slow.
  std::vector<Kernel> slower;  // The clearly slower launches, largest first, each with its excess as `time`.
  int launches = 0;            // All of the layer's launches, apart from collectives.
};

struct StageLayers {
  timeline::Stage stage = timeline::Stage::kOther;
  Method method = Method::kSequence;
  int passes = 0;
  Nanos pass_time = 0;  // The layers' times added up.
  std::vector<Layer> layers;
  std::vector<Kind> kinds;
  std::vector<Outlier> outliers;  // Largest excess first.
};

struct Result {
  std::optional<int> count;
  std::string reason;  // Says why there is no count, or why it may be too low. Otherwise it is empty.
  std::vector<StageLayers> stages;
};

Result FindLayers(const timeline::Timeline& timeline);

// Returns the layer of each row of trace.gpu, or kNoRow if it is in none of the passes that FindLayers() measures.
std::vector<model::Row> LayerOfEachEvent(const timeline::Timeline& timeline);

}  // namespace stepscope::layers
