#include "trace/passes/traits.h"

namespace stepscope::passes {

KernelTraits TraitsOf(const catalog::KernelFacts& facts, catalog::Category category, const catalog::Catalog& catalog) {
  using enum catalog::Category;
  catalog::Kernel identified = catalog.Identify(facts);
  identified.category = category;
  const auto has_tag = [&](const char* tag) { return catalog.HasTag(identified, {tag}); };
  KernelTraits traits{category};
  traits.mixer = IsAttention(category) && !has_tag("not_a_layer");
  traits.rope_or_kv_write = category == kRope || category == kKvCache;
  traits.experts = category == kMoe;
  traits.matmul = category == kGemm || traits.experts;
  traits.feed_forward = category == kActivation || traits.experts;
  traits.collective = category == kCommunication;
  traits.expert_exchange = traits.collective && has_tag("expert_exchange");
  traits.upload = facts.is_transfer && has_tag("host_to_device");
  traits.norm = category == kNorm || has_tag("mean") || has_tag("includes_norm");
  traits.square = has_tag("pow");
  traits.reduction = has_tag("part_reduction");
  traits.root = has_tag("part_root");
  traits.exponential = has_tag("part_exponential");
  traits.copy_or_quantize = category == kMemory || category == kQuantize;
  traits.sampling = category == kSampling;
  traits.embedding = !traits.rope_or_kv_write && has_tag("token_lookup");
  traits.unknown = category == kOther;
  traits.router_gemm = has_tag("own_router_gemm");
  traits.routing = traits.router_gemm || has_tag("routing");
  traits.expert_gemm = traits.experts && !traits.routing && has_tag("matrix_work");
  traits.completes_gemm = has_tag("completes_gemm");
  traits.width = has_tag("narrow") ? Width::kNarrower : has_tag("of_16_bits") ? Width::k16Bits : Width::kNotKnown;
  return traits;
}

}  // namespace stepscope::passes
