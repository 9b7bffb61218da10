#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/roofline/roofline.h"

// The operators whose arguments we can read.
namespace stepscope::roofline {

enum class Layout : std::uint8_t {
  kPlain,          // [..., k] by [k, n] or [n, k].
  kFp4,            // The same with two values to a byte in both.
  kWeightOnly,     // [..., k] by packed 4- or 8-bit weights. A later argument holds scales, [groups, n].
  kBatched,        // [b, m, k] by [b, k, n].
  kDense,          // Attention: query, key and value are [batch, heads, length, size].
  kRagged,         // Attention: the query is [tokens, heads, size]; the cache ends in [heads, size].
  kNewKeys,        // The same, but the keys are the step's new ones, whose type need not be the cache's.
  kExperts,        // Hidden states, [experts, up, hidden], [experts, hidden, width], [tokens, top-k].
  kOpaqueExperts,  // Only the hidden states are arguments.
};
Kind KindOf(Layout layout);

struct Signature {
  std::string_view name;
  Layout layout = Layout::kPlain;
  // Argument numbers. Of a GEMM: the activations and the weights. Of dense attention, `second` is is_causal.
  std::size_t first = 0, second = 1;
};

// Null for any other operator.
const Signature* FindSignature(std::string_view name);

}  // namespace stepscope::roofline
