#pragma once

#include <cstdint>

#include "knowledge/catalog/catalog.h"

namespace stepscope::passes {

// The precision of a GEMM's weights or of attention's KV cache, as far as the kernel's name shows it.
enum class Width : std::uint8_t { kNotKnown, k16Bits, kNarrower };

// What a kernel's name and category say about its job in a model.
struct KernelTraits {
  catalog::Category category = catalog::Category::kOther;
  bool mixer = false;  // The layer's token mixer: attention, or a recurrence such as Mamba.
  bool rope_or_kv_write = false;
  bool matmul = false;        // A matrix multiplication: a GEMM, or any MoE kernel.
  bool feed_forward = false;  // An activation, or any MoE kernel.
  bool experts = false;
  bool norm = false;    // A norm, a kernel with a fused norm, or the mean of a norm built from elementwise kernels.
  bool square = false;  // The `pow` that precedes such a mean.
  bool reduction = false, root = false, exponential = false;  // Parts of a norm, a softmax or an activation.
  bool copy_or_quantize = false;
  bool sampling = false;
  bool embedding = false;
  bool collective = false;
  bool expert_exchange = false;  // A collective that sends tokens to their experts, or brings them back.
  bool upload = false;           // A copy from the host to the device.
  bool unknown = false;
  bool routing = false;         // It chooses experts.
  bool router_gemm = false;     // It multiplies by the router's weights, and is used for nothing else.
  bool expert_gemm = false;     // It multiplies by the experts' weights.
  bool completes_gemm = false;  // It adds to the result of the previous GEMM: a split-K reduction or a LoRA adapter.
  Width width = Width::kNotKnown;
};

KernelTraits TraitsOf(const catalog::KernelFacts& facts, catalog::Category category, const catalog::Catalog& catalog);

}  // namespace stepscope::passes
