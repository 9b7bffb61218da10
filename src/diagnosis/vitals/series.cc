#include "diagnosis/vitals/series.h"

#include <algorithm>

namespace stepscope::vitals {

void Series::Add(const Sample& sample) {
  samples_.push_back(sample);
  while (sample.time_ns - samples_.front().time_ns > kKeptFor) samples_.pop_front();
}

std::optional<double> Series::TotalAfter(Nanos time, std::optional<double> Vitals::*count) const {
  std::optional<double> total;
  for (const Sample& sample : samples_) {
    if (sample.time_ns > time && sample.vitals.*count) total = total.value_or(0) + *(sample.vitals.*count);
  }
  return total;
}

double Series::MeanAfter(Nanos time, std::optional<double> Vitals::*gauge) const {
  const auto count = std::ranges::count_if(samples_, [&](const Sample& sample) { return sample.time_ns > time; });
  return count == 0 ? 0 : TotalAfter(time, gauge).value_or(0) / static_cast<double>(count);
}

Latencies Series::LatenciesAfter(Nanos time, Latencies Vitals::*histogram) const {
  double count = 0, sum = 0;
  for (const Sample& sample : samples_) {
    if (sample.time_ns <= time) continue;
    const Latencies& latencies = sample.vitals.*histogram;
    count += latencies.count;
    sum += latencies.count * latencies.mean.value_or(0);
  }
  return count > 0 ? Latencies{count, sum / count} : Latencies();
}

}  // namespace stepscope::vitals
