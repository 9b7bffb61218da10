#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/roofline/roofline.h"
#include "knowledge/catalog/operators.h"
#include "trace/model/tensors.h"

// From an operator's arguments to the least work that one call must do.
namespace stepscope::roofline {

using model::Tensor;

using catalog::Layout;
using catalog::Signature;

struct Cost {
  std::optional<double> flops;
  std::optional<double> bytes;       // Each input read once, and the output written once.
  std::optional<double> most_bytes;  // Where `bytes` is not known: a ceiling, which can prove a call compute-bound.
  std::string_view note;             // A literal, for Entry::note.
};

struct Shape {
  Layout layout = Layout::kGemm;
  std::optional<std::int64_t> m, n, k;
  std::int64_t batch = 1;
  std::string text;
  std::string data_type;
  std::string_view peak;  // The key of Gpu::tflops that applies, or empty.
  Cost cost;              // Empty for attention over a cache, where it depends on the step.

  // Attention over a cache.
  double flops_per_pair = 0, bytes_per_query = 0, elements_per_key = 0;
  int key_bytes = 0;  // Of one element; 0 where not known.

  std::int64_t experts = 0, hidden = 0;

  Kind kind() const { return IsGemm(layout) ? Kind::kGemm : IsExperts(layout) ? Kind::kMoe : Kind::kAttention; }
};

// None where the arguments are not as the signature says.
std::optional<Shape> ShapeOf(const Signature& signature, const std::vector<Tensor>& arguments);

// `cache_bytes` is the size of an element of the KV cache by other evidence, or 0.
Cost CostOfAttention(const Shape& shape, const engines::Load& load, int cache_bytes);

}  // namespace stepscope::roofline
