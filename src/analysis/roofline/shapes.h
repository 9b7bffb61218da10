#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/roofline/roofline.h"
#include "knowledge/catalog/operators.h"
#include "trace/model/tensors.h"

// Computes the minimum work of one operator call from its arguments.
namespace stepscope::roofline {

using model::Tensor;

using catalog::Layout;
using catalog::Signature;

struct Cost {
  std::optional<double> flops;
  std::optional<double> bytes;      // Each input is read once, and the output is written once.
  std::optional<double> max_bytes;  // An upper bound for unknown `bytes`, which can prove a call compute-bound.
  std::string_view note;            // A string literal, for Entry::note.
};

struct Shape {
  Layout layout = Layout::kGemm;
  std::optional<std::int64_t> m, n, k;
  std::int64_t batch = 1;
  std::string text;
  std::string data_type;
  std::string_view peak;  // The key of Gpu::tflops that applies, or empty.
  Cost cost;              // Empty for attention over a cache, whose cost depends on the step.

  // These are set only for attention over a cache.
  double flops_per_pair = 0, bytes_per_query = 0, elements_per_key = 0;
  int key_bytes = 0;  // The size of one element, or 0 if it is not known.

  std::int64_t experts = 0, hidden = 0;

  Kind kind() const { return IsGemm(layout) ? Kind::kGemm : IsExperts(layout) ? Kind::kMoe : Kind::kAttention; }
};

// Returns nothing if the arguments do not match the signature.
std::optional<Shape> ShapeOf(const Signature& signature, const std::vector<Tensor>& arguments);

// `cache_bytes` is the size of one element of the KV cache if kernel names show it, and otherwise 0.
Cost CostOfAttention(const Shape& shape, const engines::Load& load, int cache_bytes);

}  // namespace stepscope::roofline
