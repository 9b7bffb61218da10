#include "trace/model/tensors.h"

#include <functional>
#include <numeric>

#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::model {
namespace {

struct ElementType {
  std::string_view spelling;  // Part of a lower-cased name such as "c10::Float8_e4m3fnuz". The first match wins.
  std::string_view type;
  int bytes;
};
constexpr ElementType kElementTypes[] = {
    {"complex", "", 0},         {"bfloat16", "bf16", 2}, {"half", "fp16", 2},    {"float8", "fp8", 1},
    {"float4", "fp4", 1},       {"float", "fp32", 4},    {"double", "fp64", 8},  {"unsigned char", "packed", 1},
    {"signed char", "int8", 1}, {"long", "packed", 8},   {"short", "packed", 2}, {"int", "packed", 4},
};

std::vector<std::int64_t> DimsOf(const Json& list) {
  constexpr double kMaxElements = 1e15;
  std::vector<std::int64_t> dims;
  if (!list.is_array()) return dims;
  double elements = 1;
  for (const Json& dim : list) {
    if (!dim.is_number_integer()) return {};
    elements *= dim.get<double>();
    if (elements < 1 || elements > kMaxElements) return {};
    dims.push_back(dim.get<std::int64_t>());
  }
  return dims;
}

std::string TextAt(const Json& list, std::size_t index) {
  return list.is_array() && index < list.size() && list[index].is_string() ? list[index].get<std::string>() : "";
}

}  // namespace

std::int64_t Tensor::elements() const {
  return dims.empty() ? 0 : std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

std::vector<Tensor> TensorsOf(const Inputs& inputs, const NamePool& names) {
  const Json all_dims = ParseJson(names[inputs.dims]);
  const Json all_types = ParseJson(names[inputs.types]);
  const Json all_values = ParseJson(names[inputs.values]);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; all_dims.is_array() && i < all_dims.size(); ++i) {
    Tensor& tensor = tensors.emplace_back(Tensor{.dims = DimsOf(all_dims[i]), .value = TextAt(all_values, i)});
    const std::string spelling = Lower(TextAt(all_types, i));
    for (const ElementType& element : kElementTypes) {
      if (!Contains(spelling, element.spelling)) continue;
      tensor.type = element.type;
      tensor.element_bytes = element.bytes;
      break;
    }
  }
  return tensors;
}

}  // namespace stepscope::model
