#include <algorithm>
#include <initializer_list>

#include "analysis/layers/passes.h"
#include "base/core/text.h"

namespace stepscope::layers {

std::vector<Traits> TraitsOfKernels(const timeline::Timeline& timeline) {
  using enum catalog::Category;
  std::vector<Traits> all;
  all.reserve(timeline.kernels.size());
  for (const timeline::Kernel& kernel : timeline.kernels) {
    const std::string name = Lower(kernel.name);
    const auto has = [&](std::initializer_list<std::string_view> parts) {
      return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) { return Contains(name, part); });
    };
    const catalog::Category category = kernel.category;
    const bool generic = category == kElementwise || category == kOther || category == kMemory;
    Traits& traits = all.emplace_back();
    // A backward pass would count each layer again, and preparing attention's metadata would count as one more.
    traits.mixer = (category == kAttention || category == kLinearAttention) &&
                   !has({"bwd", "backward", "bprop", "prepare_varlen", "metadata_kernel", "kv_indices"});
    traits.near_mixer = category == kRope || category == kKvCache;
    traits.experts = category == kMoe;
    traits.product = category == kGemm || traits.experts;
    traits.feed_forward = category == kActivation || traits.experts;
    traits.collective = category == kCommunication;
    traits.norm = category == kNorm || (generic && has({"meanops"})) ||
                  ((traits.collective || category == kQuantize) && has({"norm", "rms", "allreduce_fusion"}));
    traits.norm_lead = has({"pow_tensor_scalar"});
    traits.helper = category == kMemory || category == kQuantize;
    traits.sampling = category == kSampling;
    traits.embedding = !traits.near_mixer && has({"embedding", "vectorized_gather_kernel", "indexselect"});
    traits.unknown = category == kOther;
  }
  return all;
}

}  // namespace stepscope::layers
