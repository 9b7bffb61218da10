#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

namespace stepscope {

// Interpolates linearly between the two nearest values. `fraction` is from 0 to 1. Returns 0 if there are no values.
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

// There must be at least one value.
inline double Mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Returns the sum of the squared deviations from the mean.
inline double SquaredDeviations(const std::vector<double>& values) {
  const double mean = Mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares;
}

// Returns Student's t for a two-sided interval: how many standard errors the interval extends to each side.
// `confidence` is a share such as 0.95, and `freedom` is the positive number of degrees of freedom.
double StudentT(double confidence, double freedom);

struct Interval {
  double low = 0, high = 0;
};

// Returns the half-width of the 95% confidence interval of the mean. There must be at least two values.
double MarginOfMean(const std::vector<double>& values);

// Returns the half-width of the 95% confidence interval of the difference of two means, by Welch's method. A side with
// one value is assumed to vary as much as the other. Returns nothing if each side has only one value.
std::optional<double> MarginOfDifference(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace stepscope
