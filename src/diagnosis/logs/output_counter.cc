#include "diagnosis/logs/output_counter.h"

#include <algorithm>

namespace stepscope::logs {

double OutputCounter::Add(const Line& line) {
  // Rates have two decimals, and a line is stamped a little after it was measured.
  constexpr double kRateError = 0.003, kStampVariance = 1e-6;
  const double resolution = static_cast<double>(line.resolution) * 1e-9;
  const double stamp_variance = resolution * resolution / 12 + kStampVariance;
  const Nanos middle = line.time + line.resolution / 2;
  if (time_ == 0 || line.rate == 0) {
    time_ = middle;
    variance_ = stamp_variance;
    covariance_ = 0;
    return line.estimate;
  }
  const double per_token = 1 / line.rate;
  const double gap = line.estimate * per_token, gap_error = line.error * per_token;
  const double rounding = gap * kRateError * per_token;
  variance_ += gap_error * gap_error + rounding * rounding + kStampVariance;
  covariance_ += line.error * gap_error;
  const double weight = 1 / (variance_ + stamp_variance);
  const double surprise = static_cast<double>(middle - time_) * 1e-9 - gap;
  const double tokens = line.estimate + covariance_ * weight * surprise;
  const double kept = stamp_variance * weight;
  time_ = middle - static_cast<Nanos>(std::clamp(kept * surprise, -resolution / 2, resolution / 2) * 1e9);
  variance_ *= kept;
  covariance_ *= kept;
  return std::max(0.0, tokens);
}

}  // namespace stepscope::logs
