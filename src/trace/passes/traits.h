#pragma once

#include <cstdint>

#include "knowledge/catalog/catalog.h"

namespace stepscope::passes {

// Of a product's weights or of attention's cache, where the kernel's name says.
enum class Width : std::uint8_t { kNotKnown, k16Bits, kNarrower };

// What a kernel says about its place in a model.
struct Traits {
  catalog::Category category = catalog::Category::kOther;
  bool mixer = false;         // Attention, or a recurrence in its place.
  bool near_mixer = false;    // RoPE or a KV write.
  bool product = false;       // A GEMM, or any part of the experts.
  bool feed_forward = false;  // An activation, or any part of the experts.
  bool experts = false;
  bool norm = false;       // Also inside a collective, or the mean of one that is spelt out in elementwise kernels.
  bool norm_lead = false;  // The square before such a mean.
  bool helper = false;     // A copy or a quantisation, which may stand between the kernels of one product.
  bool sampling = false;
  bool embedding = false;
  bool collective = false;
  bool unknown = false;
  bool routing = false;         // It chooses experts.
  bool router_gemm = false;     // It multiplies by the router's weights, and nothing else does with that kernel.
  bool expert_gemm = false;     // It multiplies by the experts' weights.
  bool completes_gemm = false;  // It adds to the GEMM before it: the sum of a split K, or an adapter.
  Width width = Width::kNotKnown;
};

Traits TraitsOf(const catalog::KernelFacts& facts, catalog::Category category, const catalog::Catalog& catalog);

}  // namespace stepscope::passes
