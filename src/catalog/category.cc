#include "catalog/category.h"

#include <array>

namespace stepscope::catalog {
namespace {

constexpr std::array<std::string_view, kCategoryCount> kCategoryNames = {
    "gemm",     "attention",  "linear_attention", "moe",      "communication", "norm",        "rope",
    "kv_cache", "activation", "quantize",         "sampling", "memory",        "elementwise", "other"};

}  // namespace

std::string_view CategoryName(Category category) { return kCategoryNames.at(static_cast<std::size_t>(category)); }

std::optional<Category> ParseCategory(std::string_view name) {
  for (std::size_t index = 0; index < kCategoryCount; ++index) {
    if (kCategoryNames[index] == name) return static_cast<Category>(index);
  }
  return std::nullopt;
}

}  // namespace stepscope::catalog
