#include "base/metrics/sample.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

namespace stepscope::metrics {
namespace {

Nanos ReadClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

Nanos Now() {
  static const Nanos boot = ReadClock(CLOCK_REALTIME) - ReadClock(CLOCK_BOOTTIME);
  return boot + ReadClock(CLOCK_BOOTTIME);
}

std::string_view TagValue(const Tags& tags, std::string_view key) {
  for (const auto& [name, value] : tags) {
    if (name == key) return value;
  }
  return {};
}

Tags With(Tags tags, std::string key, std::string value) {
  tags.emplace_back(std::move(key), std::move(value));
  return tags;
}

Sample Gauge(std::string name, Tags tags, double value) {
  return {.name = std::move(name), .tags = std::move(tags), .values = {value}};
}

Sample Counter(std::string name, Tags tags, double total, bool predates_engine) {
  Sample sample = Gauge(std::move(name), std::move(tags), total);
  sample.type = Type::kCounter;
  sample.predates_engine = predates_engine;
  return sample;
}

std::optional<double> BinQuantile(std::span<const double> bounds, std::span<const double> bins, double fraction) {
  const double rank = std::max(1.0, std::ceil(fraction * std::accumulate(bins.begin(), bins.end(), 0.0)));
  double seen = 0;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    seen += bins[i];
    if (seen >= rank) return bounds[i];
  }
  return std::nullopt;
}

std::vector<FrameTotal> LargestFrames(const Sample& profile, std::span<const double> values, std::size_t limit) {
  static const Frame kOther{"(other)"};
  std::vector<FrameTotal> totals;
  FrameTotal rest{&kOther};
  for (std::size_t i = 0; i < profile.frames.size(); ++i) {
    const FrameTotal total{profile.frames[i].get(), values[2 * i], values[2 * i + 1]};
    if (total.frame->name == kOther.name) {
      rest = total;
    } else if (total.value > 0 || total.samples > 0) {
      totals.push_back(total);
    }
  }
  std::stable_sort(totals.begin(), totals.end(), [](const auto& a, const auto& b) { return a.value > b.value; });
  if (totals.size() <= limit && rest.samples == 0) return totals;
  for (; !totals.empty() && totals.size() >= limit; totals.pop_back()) {
    rest.value += totals.back().value;
    rest.samples += totals.back().samples;
  }
  totals.push_back(rest);
  return totals;
}

}  // namespace stepscope::metrics
