#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::metrics {

// Nanoseconds since the epoch, set once and then advanced by a clock that never steps.
Nanos Now();

enum class Type { kGauge, kCounter, kHistogram, kProfile };
constexpr auto NamesOf(Type) {
  using enum Type;
  return std::to_array<Named<Type>>(
      {{kGauge, "gauge"}, {kCounter, "counter"}, {kHistogram, "histogram"}, {kProfile, "profile"}});
}

using Tags = std::vector<std::pair<std::string, std::string>>;
// Empty where there is no such tag.
std::string_view TagValue(const Tags& tags, std::string_view key);
Tags With(Tags tags, std::string key, std::string value);

// A row of a profile. Names run to kilobytes, so all ranks share one of these.
struct Frame {
  std::string name;
  std::string label;     // For people; empty where the name will do.
  std::string category;  // Kernels only.
};
using FramePointer = std::shared_ptr<const Frame>;

// Where a histogram keeps what in `values`. The bins follow, one more than there are bounds.
inline constexpr std::size_t kCount = 0, kSum = 1, kFirstBin = 2;

// One reading of one series. All texts are valid UTF-8.
struct Sample {
  std::string name;
  Type type = Type::kGauge;
  Tags tags;
  // A gauge's value. Else cumulative: a counter's total; a histogram's count, sum and bins; or a value and a number of
  // samples for each frame of a profile.
  std::vector<double> values;
  std::vector<double> bounds;        // A histogram's inclusive upper bounds. None: it has no bins.
  std::vector<FramePointer> frames;  // Later readings may only add frames at the end.
  std::optional<double> min, max;
  std::string help;
  bool predates_us = false;  // It was counting before the engine started, so its first reading is no increase.
  Nanos measured_ns = 0;     // 0: when it is stored.
};

using Samples = std::vector<Sample>;
// Picks the series that must be kept where there are too many. It is given their names and tags.
using SampleFilter = bool (*)(const Sample&);

Sample Gauge(std::string name, Tags tags, double value);
Sample Counter(std::string name, Tags tags, double total, bool predates_us = false);

// The upper bound of the bin that holds the quantile, so "at most". Nothing without observations or above the last
// bound. `bins` has one entry more than `bounds`.
std::optional<double> BinQuantile(std::span<const double> bounds, std::span<const double> bins, double fraction);

struct FrameTotal {
  const Frame* frame = nullptr;
  double value = 0;
  double samples = 0;
};

// The frames that have any samples, largest first. Where they exceed `limit`, the last is "(other)" and holds the rest.
std::vector<FrameTotal> LargestFrames(const Sample& profile, std::span<const double> values, std::size_t limit);

}  // namespace stepscope::metrics
