#include "trace/synth/options.h"

namespace stepscope::synth {

std::vector<LayerKind> Layers(int count, const std::vector<LayerKind>& pattern) {
  std::vector<LayerKind> layers;
  for (int i = 0; i < count && !pattern.empty(); ++i) layers.push_back(pattern[i % pattern.size()]);
  return layers;
}

std::vector<Step> Steps(int prefills, int decodes, int batch) {
  std::vector<Step> steps(prefills, {.stage = Stage::kPrefill, .batch = 4});
  steps.insert(steps.end(), decodes, {.stage = Stage::kDecode, .batch = batch});
  return steps;
}

}  // namespace stepscope::synth
