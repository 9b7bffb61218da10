#pragma once

#include <cstddef>
#include <cstdint>

#include "base/core/enum_names.h"

namespace stepscope::catalog {

// The layout of an operator's arguments, from which its work is computed.
enum class Layout : std::uint8_t {
  kGemm,              // [..., k] by [k, n] or [n, k].
  kFp4Gemm,           // The same with two values to a byte in both.
  kWeightOnlyGemm,    // [..., k] by packed 4- or 8-bit weights. A later argument holds scales, [groups, n].
  kBatchedGemm,       // [b, m, k] by [b, k, n].
  kDenseAttention,    // Query, key and value are [batch, heads, length, size].
  kCachedAttention,   // The query is [tokens, heads, size]; the cache ends in [heads, size].
  kNewKeysAttention,  // The same, but the keys are the step's new ones, whose type need not be the cache's.
  kExperts,           // Hidden states, [experts, up, hidden], [experts, hidden, width], [tokens, top-k].
  kOpaqueExperts,     // Only the hidden states are arguments.
};
constexpr auto NamesOf(Layout) {
  using enum Layout;
  return std::to_array<Named<Layout>>({{kGemm, "gemm"},
                                       {kFp4Gemm, "fp4_gemm"},
                                       {kWeightOnlyGemm, "weight_only_gemm"},
                                       {kBatchedGemm, "batched_gemm"},
                                       {kDenseAttention, "dense_attention"},
                                       {kCachedAttention, "cached_attention"},
                                       {kNewKeysAttention, "new_keys_attention"},
                                       {kExperts, "experts"},
                                       {kOpaqueExperts, "opaque_experts"}});
}

constexpr bool IsGemm(Layout layout) {
  using enum Layout;
  return layout == kGemm || layout == kFp4Gemm || layout == kWeightOnlyGemm || layout == kBatchedGemm;
}
constexpr bool IsExperts(Layout layout) { return layout == Layout::kExperts || layout == Layout::kOpaqueExperts; }

// The numbers are positions among the operator's arguments, counted from 0.
struct Signature {
  Layout layout = Layout::kGemm;
  std::size_t activations = 0, weights = 1;  // Used by GEMM layouts.
  std::size_t is_causal = 0;                 // Used by dense attention.
};

}  // namespace stepscope::catalog
