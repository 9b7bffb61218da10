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
  std::string_view type;  // "bf16", "fp8", "int8" and so on; "packed" for unsigned bytes and wide integers; else empty.
  int element_bytes = 0;  // 0 where the type is not known. An element of fp4 is a pair.
  std::string value;      // A scalar's, where it was recorded.

  std::int64_t elements() const;
  double bytes() const { return static_cast<double>(elements()) * element_bytes; }
  // From the end: 1 is the last.
  std::int64_t back(std::size_t place) const { return dims[dims.size() - place]; }
};

// `names` are those that `inputs` refers to. Malformed text gives no tensors, and an empty or absurd tensor no dims.
std::vector<Tensor> TensorsOf(const Inputs& inputs, const NamePool& names);

}  // namespace stepscope::model
