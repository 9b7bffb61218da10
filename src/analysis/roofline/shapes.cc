#include "analysis/roofline/shapes.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::roofline {
namespace {

using Arguments = std::vector<Tensor>;

double ToDouble(std::int64_t count) { return static_cast<double>(count); }

// A multiplication of narrow types writes its result in 16 bits.
int OutputBytes(const Tensor& input) { return std::max(2, input.element_bytes); }

// `operand_bytes` is the size of both inputs together.
Shape MatmulShape(std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k, const Tensor& a,
                  double operand_bytes) {
  Shape shape{.m = m, .n = n, .k = k, .batch = batch};
  shape.text = fmt::format("{} x {} x {}", m, n, k) + (batch > 1 ? fmt::format(", batch {}", batch) : "");
  const double outputs = ToDouble(batch) * ToDouble(m) * ToDouble(n);
  shape.cost = {2 * outputs * ToDouble(k), operand_bytes + outputs * OutputBytes(a)};
  shape.data_type = a.type;
  shape.peak = a.type;
  return shape;
}

std::optional<Shape> GemmShape(Layout layout, const Tensor& a, const Tensor& b) {
  const bool batched = layout == Layout::kBatchedGemm;
  if (a.dims.empty() || b.dims.size() != (batched ? 3 : 2)) return std::nullopt;
  const std::int64_t k = a.back(1), batch = batched ? b.dims[0] : 1;
  const bool fits =
      batched ? a.dims.size() == 3 && a.dims[0] == batch && b.dims[1] == k : b.dims[0] == k || b.dims[1] == k;
  if (!fits) return std::nullopt;
  const bool pairs = layout == Layout::kFp4Gemm || a.type == "fp4";
  if (pairs && (a.element_bytes != 1 || b.element_bytes != 1)) return std::nullopt;
  Shape shape = MatmulShape(batch, a.elements() / k / batch, b.elements() / k / batch, pairs ? 2 * k : k, a,
                            a.bytes() + b.bytes());
  if (pairs) {
    shape.data_type = shape.peak = "fp4";
  } else if (a.element_bytes == 0 || b.element_bytes == 0 || a.type == "packed" || b.type == "packed") {
    shape.data_type = shape.peak = "";
    shape.cost = {.flops = shape.cost.flops, .note = "The type of its operands is not known."};
  } else if (a.type != b.type) {
    shape.data_type = fmt::format("{}/{}", a.type, b.type);
    shape.peak = "";
    shape.cost.note = "Its operands differ in type, so the peak rate that applies is not known.";
  }
  return shape;
}

// Kernels pack weights in different layouts, so n is read from the scales and checked against the weights' size.
std::optional<Shape> WeightOnlyGemmShape(const Signature& signature, const Arguments& arguments) {
  const Tensor &a = arguments[signature.activations], &b = arguments[signature.weights];
  if (a.dims.empty() || a.element_bytes == 0) return std::nullopt;
  const std::int64_t k = a.back(1);
  for (std::size_t i = signature.weights + 1; i < arguments.size(); ++i) {
    const Tensor& scales = arguments[i];
    if (scales.dims.size() != 2) continue;
    const double bits = 8 * b.bytes() / (ToDouble(k) * ToDouble(scales.dims[1]));
    if (bits != 4 && bits != 8) continue;
    Shape shape = MatmulShape(1, a.elements() / k, scales.dims[1], k, a, a.bytes() + b.bytes() + scales.bytes());
    shape.data_type = fmt::format("{}/w{}", a.type, bits);
    return shape;
  }
  return std::nullopt;
}

std::optional<Shape> DenseAttentionShape(const Arguments& arguments, const Tensor& is_causal) {
  if (arguments.size() < 3) return std::nullopt;
  const Tensor &q = arguments[0], &k = arguments[1], &v = arguments[2];
  if (q.dims.size() != 4 || k.dims.size() != 4 || v.dims.size() != 4 || q.element_bytes == 0) return std::nullopt;
  const bool causal = is_causal.value == "True";
  Shape shape{.m = q.dims[0] * q.dims[2], .data_type = std::string(q.type), .peak = q.type};
  shape.text = fmt::format("{} x {} queries x {} keys, {}/{} heads of {}{}", q.dims[0], q.dims[2], k.dims[2], q.dims[1],
                           k.dims[1], q.dims[3], causal ? ", causal" : "");
  const double queries = ToDouble(q.dims[2]), keys = ToDouble(k.dims[2]), heads = ToDouble(q.dims[0] * q.dims[1]);
  if (!causal && is_causal.value != "False") {
    shape.cost.note = "The trace does not say whether this attention is causal.";
  } else if (causal && queries != keys) {
    shape.cost.note = "Its causal mask is not square. Kernels align such masks differently, so its work is not known.";
  } else {
    const double pairs = causal ? queries * (queries + 1) / 2 : queries * keys;
    shape.cost = {2 * heads * pairs * ToDouble(q.dims[3] + v.dims[3]),
                  q.bytes() + k.bytes() + v.bytes() + heads * queries * ToDouble(v.dims[3]) * OutputBytes(q)};
  }
  return shape;
}

std::optional<Shape> CachedAttentionShape(Layout layout, const Arguments& arguments) {
  if (arguments.size() < 3) return std::nullopt;
  const Tensor &q = arguments[0], &k = arguments[1], &v = arguments[2];
  if (q.dims.size() != 3 || k.dims.size() < 3 || v.dims.size() < 3 || q.element_bytes == 0) return std::nullopt;
  const std::int64_t heads = q.dims[1], kv_heads = k.back(2), size = q.dims[2], value_size = v.back(1);
  // In absorbed MLA the values are wider than the keys, and take part in the scores too.
  if (k.back(1) != size || v.back(2) != kv_heads || heads % kv_heads != 0 || value_size > size) return std::nullopt;
  Shape shape{.m = q.dims[0], .data_type = std::string(q.type), .peak = q.type};
  shape.text = fmt::format("{} tokens, {}/{} heads of {}", q.dims[0], heads, kv_heads, size);
  shape.flops_per_pair = 2 * ToDouble(heads) * ToDouble(size + value_size);
  shape.bytes_per_query = ToDouble(heads) * ToDouble(size * q.element_bytes + value_size * OutputBytes(q));
  shape.elements_per_key = ToDouble(kv_heads) * ToDouble(size + value_size);
  shape.key_bytes = q.element_bytes == 1 ? 1 : layout == Layout::kCachedAttention ? k.element_bytes : 0;
  return shape;
}

std::optional<Shape> ExpertsShape(const Arguments& arguments) {
  if (arguments.size() < 4) return std::nullopt;
  const Tensor &states = arguments[0], &up = arguments[1], &down = arguments[2], &chosen = arguments[3];
  if (states.dims.size() != 2 || up.dims.size() != 3 || down.dims.size() != 3 || chosen.dims.size() != 2) {
    return std::nullopt;
  }
  const std::int64_t tokens = states.dims[0], top = chosen.dims[1];
  Shape shape{.m = tokens, .experts = up.dims[0], .hidden = states.dims[1]};
  shape.text = fmt::format("{} tokens, top {} of {} experts", tokens, top, shape.experts);
  if (up.dims[2] != shape.hidden || down.dims[1] != shape.hidden || up.type == "packed" || up.element_bytes == 0) {
    shape.cost.note = "Its weights are packed in a layout that is not known.";
    return shape;
  }
  shape.data_type = up.type;
  const double experts = ToDouble(shape.experts), routes = ToDouble(tokens) * ToDouble(top);
  const double bytes = std::min(experts, routes) * (up.bytes() + down.bytes()) / experts + 2 * states.bytes();
  shape.cost.flops = 2 * routes * ToDouble(up.elements() + down.elements()) / experts;
  // Kernels either widen int8 weights or quantise the activations, so the peak rate that applies is not known.
  shape.peak = up.type == "int8" ? "" : up.type;
  if (tokens == 1) {
    shape.cost.bytes = bytes;
  } else {
    shape.cost.max_bytes = bytes;
    shape.cost.note = "The trace does not say how many experts were active, so the bytes read are not known.";
  }
  return shape;
}

std::optional<Shape> ShapeByLayout(const Signature& signature, const Arguments& arguments) {
  const Tensor& first = arguments.front();
  switch (signature.layout) {
    case Layout::kGemm:
    case Layout::kFp4Gemm:
    case Layout::kBatchedGemm:
      return GemmShape(signature.layout, arguments[signature.activations], arguments[signature.weights]);
    case Layout::kWeightOnlyGemm:
      return WeightOnlyGemmShape(signature, arguments);
    case Layout::kDenseAttention:
      return DenseAttentionShape(arguments, arguments[signature.is_causal]);
    case Layout::kCachedAttention:
    case Layout::kNewKeysAttention:
      return CachedAttentionShape(signature.layout, arguments);
    case Layout::kExperts:
      return ExpertsShape(arguments);
    case Layout::kOpaqueExperts:
      if (first.dims.size() != 2) return std::nullopt;
      return Shape{.m = first.dims[0],
                   .text = fmt::format("{} tokens", first.dims[0]),
                   .cost = {.note = "The experts' weights are not among its arguments, so their size is not known."}};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Shape> ShapeOf(const Signature& signature, const Arguments& arguments) {
  if (std::max({signature.activations, signature.weights, signature.is_causal}) >= arguments.size())
    return std::nullopt;
  std::optional<Shape> shape = ShapeByLayout(signature, arguments);
  if (shape) shape->layout = signature.layout;
  return shape;
}

Cost CostOfAttention(const Shape& shape, const engines::Load& load, int cache_bytes) {
  if (load.speculative) return {.note = "The KV lengths of the draft and the main model are not recorded separately."};
  if (!load.prefill_lengths && !load.decode_lengths) {
    return {.note = "The step's marker has no KV lengths; only the engine's detailed annotations give them."};
  }
  double queries = 0, keys = 0, pairs = 0;
  for (const auto& lengths : {load.prefill_lengths, load.decode_lengths}) {
    if (!lengths) continue;
    queries += ToDouble(lengths->q);
    keys += ToDouble(lengths->k);
    // A request's keys include its new tokens, and each new token attends only to those up to itself.
    pairs += ToDouble(lengths->qk) - (ToDouble(lengths->qq) - ToDouble(lengths->q)) / 2;
  }
  // A graph's batch is padded to less than twice its size. The smallest batches may get a few more rows than that.
  constexpr double kMaxPaddingFactor = 2, kMaxPaddingRows = 4;
  const double rows = ToDouble(shape.m.value_or(0));
  if (pairs <= 0 || rows < queries || rows >= kMaxPaddingFactor * queries + kMaxPaddingRows) {
    return {.note = "The call does not cover the step's tokens, so its KV lengths are not known."};
  }
  const auto bytes = [&](int element) {
    return queries * shape.bytes_per_query + keys * shape.elements_per_key * element;
  };
  const double flops = pairs * shape.flops_per_pair;
  const int element = shape.key_bytes != 0 ? shape.key_bytes : cache_bytes;
  if (element == 0)
    return {flops, std::nullopt, bytes(2), "The KV cache's type is not known, so the bytes read are not known."};
  return {flops, bytes(element), std::nullopt, "Assumes causal attention over the whole context."};
}

}  // namespace stepscope::roofline
