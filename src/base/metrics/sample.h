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

// Returns nanoseconds since the epoch. The wall clock is read only once, so the result never jumps.
Nanos Now();

enum class Type { kGauge, kCounter, kHistogram, kProfile };
constexpr auto NamesOf(Type) {
  using enum Type;
  return std::to_array<Named<Type>>(
      {{kGauge, "gauge"}, {kCounter, "counter"}, {kHistogram, "histogram"}, {kProfile, "profile"}});
}

using Tags = std::vector<std::pair<std::string, std::string>>;
// Returns "" if there is no such tag.
std::string_view TagValue(const Tags& tags, std::string_view key);
Tags With(Tags tags, std::string key, std::string value);

// A row of a profile. Names can be kilobytes long, so all ranks share one Frame.
struct Frame {
  std::string name;
  std::string label;     // A readable name, or empty if `name` is readable enough.
  std::string category;  // Kernels only.
};
using FramePointer = std::shared_ptr<const Frame>;

// These are the positions in a histogram's `values`. There is one more bin than there are bounds.
inline constexpr std::size_t kCount = 0, kSum = 1, kFirstBin = 2;

// One measurement of one series. All its texts are valid UTF-8.
struct Sample {
  std::string name;
  Type type = Type::kGauge;
  Tags tags;
  // A gauge has one value. The other types are cumulative: a counter has its total, a histogram has its count, sum and
  // bins, and a profile has a value and a number of samples for each frame.
  std::vector<double> values;
  std::vector<double> bounds;        // A histogram's inclusive upper bounds, or empty if it has no bins.
  std::vector<FramePointer> frames;  // Later samples of the series may only append frames.
  std::optional<double> min, max;
  std::string help;
  bool predates_engine = false;  // It was counting before the engine started, so its first value is not an increase.
  Nanos measured_ns = 0;         // If this is 0, the time at which the sample is stored is used.
};

using Samples = std::vector<Sample>;
// Selects, by name and tags, the series that must be kept when there are too many.
using SampleFilter = bool (*)(const Sample&);

Sample Gauge(std::string name, Tags tags, double value);
Sample Counter(std::string name, Tags tags, double total, bool predates_engine = false);

// Returns the upper bound of the bin that contains the quantile. Returns nothing if there are no observations or the
// quantile is above the last bound. `bins` has one more entry than `bounds`.
std::optional<double> BinQuantile(std::span<const double> bounds, std::span<const double> bins, double fraction);

struct FrameTotal {
  const Frame* frame = nullptr;
  double value = 0;
  double samples = 0;
};

// Returns the frames that have samples, largest first. If there are more than `limit`, the last one is "(other)" and
// sums up the rest.
std::vector<FrameTotal> LargestFrames(const Sample& profile, std::span<const double> values, std::size_t limit);

}  // namespace stepscope::metrics
