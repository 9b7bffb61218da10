#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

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
  kOther
};
inline constexpr std::size_t kCategoryCount = 14;

// As JSON and catalogue files spell it: "kv_cache".
std::string_view CategoryName(Category category);
std::optional<Category> ParseCategory(std::string_view name);

}  // namespace stepscope::catalog
