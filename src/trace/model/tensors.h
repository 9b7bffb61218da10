#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/trace.h"

namespace stepscope::model {

// An operator's argument. A scalar, a list or an absent tensor has no dims.
struct Tensor {
  std::vector<std::int64_t> dims;
  // Such as "bf16" or "fp8". It is "packed" for unsigned bytes and wide integers, and empty if not known.
  std::string_view type;
  int element_bytes = 0;  // It is 0 if the type is not known. An fp4 element is a pair of values.
  std::string value;      // A scalar's value, if it was recorded.

  std::int64_t elements() const;
  double bytes() const { return static_cast<double>(elements()) * element_bytes; }
  // Returns a dimension counted from the end, where 1 is the last.
  std::int64_t back(std::size_t place) const { return dims[dims.size() - place]; }
};

// Parses `inputs`, whose ids refer to `names`. Malformed text gives no tensors. An empty or impossibly large tensor has
// no dims.
std::vector<Tensor> TensorsOf(const Inputs& inputs, const NamePool& names);

}  // namespace stepscope::model
