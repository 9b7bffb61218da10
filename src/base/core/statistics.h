#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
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

// There is at least one value.
inline double Mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// From their mean, added up.
inline double SquaredDeviations(const std::vector<double>& values) {
  const double mean = Mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares;
}

// Student's t for 95%, two-sided, to within 3%.
inline double StudentT95(double freedom) {
  return freedom < 2 ? 12.71 : 1.96 + 2.4 / freedom + 4.6 / (freedom * freedom);
}

struct Interval {
  double low = 0, high = 0;
};

// Half the 95% interval of the mean of two values or more.
inline double MarginOfMean(const std::vector<double>& values) {
  const auto n = static_cast<double>(values.size());
  return StudentT95(n - 1) * std::sqrt(SquaredDeviations(values) / (n - 1) / n);
}

// Half the 95% interval of the difference of two means, by Welch's method. A side with one value is taken to vary as
// the other does. Nothing with one on each side.
inline std::optional<double> MarginOfDifference(const std::vector<double>& a, const std::vector<double>& b) {
  const auto n = static_cast<double>(a.size()), m = static_cast<double>(b.size());
  if (n + m < 3) return std::nullopt;
  if (n < 2 || m < 2)
    return StudentT95(n + m - 2) *
           std::sqrt((SquaredDeviations(a) + SquaredDeviations(b)) / (n + m - 2) * (1 / n + 1 / m));
  const double of_a = SquaredDeviations(a) / (n - 1) / n, of_b = SquaredDeviations(b) / (m - 1) / m;
  if (of_a + of_b == 0) return 0;
  return StudentT95(std::pow(of_a + of_b, 2) / (of_a * of_a / (n - 1) + of_b * of_b / (m - 1)) + 1e-9) *
         std::sqrt(of_a + of_b);
}

}  // namespace stepscope
