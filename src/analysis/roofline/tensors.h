#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::roofline {

// An operator's argument. A scalar, a list or an absent tensor has no dims.
struct Tensor {
  std::vector<std::int64_t> dims;
  std::string_view type;  // A key of Gpu::tflops; "packed" for unsigned bytes and wide integers; else empty.
  int element_bytes = 0;  // 0 where the type is not known. An element of fp4 is a pair.
  std::string value;      // A scalar's, where it was recorded.

  std::int64_t elements() const;
  double bytes() const { return static_cast<double>(elements()) * element_bytes; }
  // From the end: 1 is the last.
  std::int64_t back(std::size_t place) const { return dims[dims.size() - place]; }
};

// From the JSON texts of model::Inputs. Malformed text gives no tensors, and an empty or absurd tensor no dims.
std::vector<Tensor> ParseTensors(std::string_view dims, std::string_view types, std::string_view values);

}  // namespace stepscope::roofline
