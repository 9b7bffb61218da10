#include "serving/load/arrivals.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stepscope::load {

Arrivals::Arrivals(const Pace& pace) : pace_(pace), random_(pace.seed) {
  if (!pace.exact_rate || pace.ramp || pace.rate == 0 || pace.count < 2) return;
  double total = 0;
  for (int gap = 1; gap < pace.count; ++gap) total += DrawGap();
  if (total > 0) scale_ = (pace.count - 1) / pace.rate / total;
  random_.seed(pace.seed);
}

double Arrivals::DrawGap() {
  double rate = pace_.rate;
  if (const std::optional<Ramp>& ramp = pace_.ramp) {
    const double progress = std::min(1.0, Share(index_, std::max(1, pace_.count - 1)));
    rate = ramp->shape == RampShape::kLinear ? std::lerp(ramp->from, ramp->to, progress)
                                             : ramp->from * std::pow(ramp->to / ramp->from, progress);
  }
  if (rate == 0) return 0;
  if (std::isinf(pace_.burstiness)) return 1 / rate;
  if (pace_.burstiness == 1) return -std::log((static_cast<double>(random_()) + 0.5) / 0x1p32) / rate;
  return std::gamma_distribution(pace_.burstiness, 1 / (rate * pace_.burstiness))(random_);
}

Nanos Arrivals::Next() {
  constexpr double kMaxGapSeconds = 1e6;
  ++index_;
  return std::exchange(due_, due_ + Scaled(kSecond, std::min(scale_ * DrawGap(), kMaxGapSeconds)));
}

}  // namespace stepscope::load
