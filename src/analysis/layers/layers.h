#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/passes/passes.h"
#include "trace/timeline/timeline.h"

// The model's repeating layer. Layers count from 0 on each rank, and one starts at its input norm. A pass is one run
// through all layers; a step usually has one.
namespace stepscope::layers {

using passes::Method;

struct Kernel {
  std::string name;
  std::string label;
  std::string module;  // The last two classes of its path, or empty.
  catalog::Category category = catalog::Category::kOther;
  Nanos time = 0;  // Median of one launch.
  llm::Role role = llm::Role::kNone;
};

// Layers that do the same work, and so may be compared.
struct Kind {
  std::string name;  // "linear attention + MoE"
  std::vector<int> layers;
  Nanos time = 0;               // Median of its layers.
  std::vector<Kernel> kernels;  // Of a typical one, in order.
};

// Medians over the passes.
struct Layer {
  int kind = 0;
  Nanos time = 0;     // The union of its kernels' own times.
  Nanos compute = 0;  // The same without collectives, whose length includes waiting for other ranks.
};

// A layer whose `compute` is usually well above that of its kind.
struct Outlier {
  int layer = 0;
  double ratio = 0;
  Nanos excess = 0;  // In one pass.
  int slow_passes = 0;
  Kernel kernel;               // The one that adds most.
  Nanos kernel_usual = 0;      // Its time in the other layers of the kind; 0 where they do not run it.
  double kernel_share = 0;     // Of the excess. A small one means that the whole layer is slow.
  std::vector<Kernel> slower;  // Its launches that are clearly slower, each with its excess as `time`. Largest first.
  int launches = 0;            // All, without collectives.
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
  std::string reason;  // A sentence: why there is no count, or why it may be too low. Else empty.
  std::vector<StageLayers> stages;
};

Result FindLayers(const timeline::Timeline& timeline);

}  // namespace stepscope::layers
