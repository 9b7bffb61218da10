#include "trace/passes/traits.h"

namespace stepscope::passes {

Traits TraitsOf(const catalog::KernelFacts& facts, catalog::Category category, const catalog::Catalog& catalog) {
  using enum catalog::Category;
  catalog::Kernel identified = catalog.Identify(facts);
  identified.category = category;
  const auto plays = [&](const char* role) { return catalog.Plays(identified, {role}); };
  Traits traits{category};
  traits.mixer = IsAttention(category) && !plays("not_a_layer");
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
  traits.router_gemm = plays("own_router_gemm");
  traits.routing = traits.router_gemm || plays("routing");
  traits.expert_gemm = traits.experts && !traits.routing && plays("matrix_work");
  traits.completes_gemm = plays("completes_gemm");
  traits.width = plays("narrow") ? Width::kNarrower : plays("of_16_bits") ? Width::k16Bits : Width::kNotKnown;
  return traits;
}

}  // namespace stepscope::passes
