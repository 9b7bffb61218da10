#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace stepscope {

// Interpolates linearly between the two nearest values. `fraction` is 0 to 1; no values give 0.
template <typename T>
T Quantile(std::vector<T> values, double fraction) {
  if (values.empty()) return T{};
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  if (below + 1 == values.end()) return *below;
  const T above = *std::min_element(below + 1, values.end());
  return *below + static_cast<T>(static_cast<double>(above - *below) * (position - std::floor(position)));
}

template <typename T>
T Median(std::vector<T> values) {
  return Quantile(std::move(values), 0.5);
}

}  // namespace stepscope
