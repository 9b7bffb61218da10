#include "analysis/layers/passes.h"

namespace stepscope::layers {

std::vector<Traits> TraitsOfKernels(const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  using enum catalog::Category;
  std::vector<Traits> all;
  all.reserve(timeline.kernels.size());
  for (const timeline::Kernel& kernel : timeline.kernels) {
    const catalog::Category category = kernel.category;
    catalog::Kernel identified = catalog.Identify({.name = kernel.name, .is_transfer = kernel.is_transfer});
    identified.category = category;
    const auto plays = [&](const char* role) { return catalog.Plays(identified, {role}); };
    Traits& traits = all.emplace_back();
    traits.mixer = (category == kAttention || category == kLinearAttention) && !plays("not_a_layer");
    traits.near_mixer = category == kRope || category == kKvCache;
    traits.experts = category == kMoe;
    traits.product = category == kGemm || traits.experts;
    traits.feed_forward = category == kActivation || traits.experts;
    traits.collective = category == kCommunication;
    traits.norm = category == kNorm || plays("mean") || plays("includes_norm");
    traits.norm_lead = plays("pow");
    traits.helper = category == kMemory || category == kQuantize;
    traits.sampling = category == kSampling;
    traits.embedding = !traits.near_mixer && plays("token_lookup");
    traits.unknown = category == kOther;
  }
  return all;
}

}  // namespace stepscope::layers
