#pragma once

#include <cstddef>
#include <cstdint>

#include "base/core/enum_names.h"

namespace stepscope::catalog {

enum class Category : std::uint8_t {
  kGemm,
  kAttention,
  kLinearAttention,
  kMoe,
  kCommunication,
  kNorm,
  kRope,
  kKvCache,
  kActivation,
  kQuantize,
  kSampling,
  kMemory,
  kElementwise,
  kGraph,  // A graph replay that was recorded as one event, without its kernels.
  kOther
};
constexpr auto NamesOf(Category) {
  using enum Category;
  return std::to_array<Named<Category>>({{kGemm, "gemm"},
                                         {kAttention, "attention"},
                                         {kLinearAttention, "linear_attention"},
                                         {kMoe, "moe"},
                                         {kCommunication, "communication"},
                                         {kNorm, "norm"},
                                         {kRope, "rope"},
                                         {kKvCache, "kv_cache"},
                                         {kActivation, "activation"},
                                         {kQuantize, "quantize"},
                                         {kSampling, "sampling"},
                                         {kMemory, "memory"},
                                         {kElementwise, "elementwise"},
                                         {kGraph, "graph"},
                                         {kOther, "other"}});
}
inline constexpr std::size_t kCategoryCount = kNamesOf<Category>.size();

constexpr bool IsAttention(Category category) {
  return category == Category::kAttention || category == Category::kLinearAttention;
}

// Returns true for the kernels that do a model's main arithmetic: GEMMs, any kind of attention, and experts.
constexpr bool IsMatrixWork(Category category) {
  using enum Category;
  return category == kGemm || IsAttention(category) || category == kMoe;
}

}  // namespace stepscope::catalog
