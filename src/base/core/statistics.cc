#include "base/core/statistics.h"

#include <boost/math/distributions/students_t.hpp>

namespace stepscope {

double StudentT(double confidence, double freedom) {
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, InDoubles>(freedom), (1 + confidence) / 2);
}

double MarginOfMean(const std::vector<double>& values) {
  const auto n = static_cast<double>(values.size());
  return StudentT(0.95, n - 1) * std::sqrt(SquaredDeviations(values) / (n - 1) / n);
}

std::optional<double> MarginOfDifference(const std::vector<double>& a, const std::vector<double>& b) {
  const auto n = static_cast<double>(a.size()), m = static_cast<double>(b.size());
  if (n + m < 3) return std::nullopt;
  if (n < 2 || m < 2) {
    const double variance = (SquaredDeviations(a) + SquaredDeviations(b)) / (n + m - 2);
    return StudentT(0.95, n + m - 2) * std::sqrt(variance * (1 / n + 1 / m));
  }
  const double variance_a = SquaredDeviations(a) / (n - 1) / n, variance_b = SquaredDeviations(b) / (m - 1) / m;
  const double variance = variance_a + variance_b;
  if (variance == 0) return 0;
  const double freedom =
      1 / (std::pow(variance_a / variance, 2) / (n - 1) + std::pow(variance_b / variance, 2) / (m - 1));
  return StudentT(0.95, freedom) * std::sqrt(variance);
}

}  // namespace stepscope
