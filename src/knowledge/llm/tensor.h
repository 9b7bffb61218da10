#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace stepscope::llm {

// Limits on what is read of a checkpoint. The largest published models stay well within them.
inline constexpr std::size_t kMaxTensors = 2'000'000, kMaxTensorName = 512, kMaxDimensions = 8;
inline constexpr double kMaxTensorSize = 1e13;  // In bytes, and in elements.

// What a checkpoint's header says of one tensor.
struct Tensor {
  std::string name;
  std::string type;           // As the file's format spells it, in lower case.
  std::vector<double> shape;  // The outermost dimension is first.
  double bytes = 0;
  double copies = 1;  // The number of experts' tensors that this one stands for.

  double elements() const {
    double product = 1;
    for (const double side : shape) product *= side;
    return product;
  }
  bool is_within_limits() const {
    for (const double side : shape) {
      if (side < 0 || side > kMaxTensorSize) return false;
    }
    return name.size() <= kMaxTensorName && type.size() <= kMaxTensorName && shape.size() <= kMaxDimensions &&
           elements() <= kMaxTensorSize && bytes >= 0 && bytes <= kMaxTensorSize && copies >= 1 &&
           copies <= kMaxTensors;
  }
  bool operator==(const Tensor&) const = default;
};

}  // namespace stepscope::llm
