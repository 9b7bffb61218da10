#include "analysis/diff/estimate.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/core/statistics.h"

namespace stepscope::diff {
namespace {

// For a normal distribution, the variance of a median is pi / 2 times that of a mean.
constexpr double kMedianInefficiency = 1.571;
// The share of a normal distribution that lies within one standard deviation.
constexpr double kWithinOneDeviation = 0.68;
// There are many steps, so their interval can be stricter than that of runs.
constexpr double kConfidenceOfSteps = 0.99;
// One side may be noisier than the other, but fewer steps than this cannot show it.
constexpr std::size_t kMinStepsForOwnSpread = 4;

// Estimates the standard deviation from the distances to a median, in a way that outliers do not affect.
double Spread(std::vector<double> distances) { return Quantile(std::move(distances), kWithinOneDeviation); }

// The weighted sums over all samples of one side.
struct SideSums {
  std::int64_t steps = 0;
  double centre = 0;
  std::vector<double> distances;  // In units of each sample's scale. A sample adds one fewer than it has steps.
  double variance_factor = 0;     // The variance of `centre` is this times the squared spread.
  double absence_variance = 0;    // The variance that comes from running in only some steps.

  void Add(std::vector<Nanos> values, double weight, double scale, Quantity quantity) {
    const auto count = static_cast<double>(values.size());
    steps += std::ssize(values);
    variance_factor += std::pow(weight * scale, 2) * (count > 2 ? kMedianInefficiency : 1) / count;
    if (quantity == Quantity::kKernel) std::erase(values, 0);
    if (values.empty()) return;
    const auto median = static_cast<double>(Median(values));
    const double presence = static_cast<double>(values.size()) / count;
    centre += weight * median * presence;
    absence_variance += std::pow(weight * median, 2) * presence * (1 - presence) / count;
    std::vector<double> own;
    own.reserve(values.size());
    for (const Nanos value : values) own.push_back(std::abs(static_cast<double>(value) - median) / scale);
    // The nearest step defines the median, so its distance says nothing about the spread.
    own.erase(std::min_element(own.begin(), own.end()));
    distances.insert(distances.end(), own.begin(), own.end());
  }
};

// Returns each run's time. If a run lacks a load, the side's other runs supply it.
std::vector<double> RunFigures(const std::vector<Sample>& samples, int side, double total_weight, Quantity quantity) {
  std::set<int> runs;
  for (const Sample& sample : samples) runs.insert(sample.runs[side].begin(), sample.runs[side].end());
  std::vector<double> figures;
  for (const int run : runs) {
    SideSums sums;
    for (const Sample& sample : samples) {
      std::vector<Nanos> own;
      for (std::size_t i = 0; i < sample.values[side].size(); ++i) {
        if (sample.runs[side][i] == run) own.push_back(sample.values[side][i]);
      }
      sums.Add(own.empty() ? sample.values[side] : own, sample.weight / total_weight, 1, quantity);
    }
    figures.push_back(sums.centre);
  }
  return figures;
}

void AddRunVariation(const std::vector<Sample>& samples, double total_weight, Quantity quantity, Change& change) {
  const auto repeated = [](const Sample& sample) { return sample.runs.before.back() + sample.runs.after.back() > 0; };
  if (std::ranges::none_of(samples, repeated)) return;
  Both<std::vector<double>> figures;
  for (const int side : {0, 1}) {
    figures[side] = RunFigures(samples, side, total_weight, quantity);
    change[side] = std::llround(Mean(figures[side]));
  }
  if (const auto margin = MarginOfDifference(figures.before, figures.after)) change.run_noise = std::llround(*margin);
}

}  // namespace

Change Estimate(const std::vector<Sample>& samples, Quantity quantity) {
  double total_weight = 0;
  for (const Sample& sample : samples) total_weight += sample.weight;
  Both<SideSums> sums;
  Change change;
  std::vector<double> pooled;
  for (const int side : {0, 1}) {
    for (const Sample& sample : samples) {
      const auto scale = static_cast<double>(std::max<Nanos>(1, sample.scale));
      sums[side].Add(sample.values[side], sample.weight / total_weight, scale, quantity);
    }
    change[side] = std::llround(sums[side].centre);
    pooled.insert(pooled.end(), sums[side].distances.begin(), sums[side].distances.end());
  }
  AddRunVariation(samples, total_weight, quantity, change);
  if (pooled.empty()) return change;

  const double common = Spread(pooled);
  double variance = 0;
  for (const int side : {0, 1}) {
    const SideSums& own = sums[side];
    const double spread =
        own.distances.size() >= kMinStepsForOwnSpread ? std::max(common, Spread(own.distances)) : common;
    variance += spread * spread * own.variance_factor + own.absence_variance;
  }
  const double measured = StudentT(kConfidenceOfSteps, static_cast<double>(pooled.size())) * std::sqrt(variance);
  change.noise = std::max(
      {Scaled(change.before, results::kMinNoise), Nanos{std::llround(measured)}, change.run_noise.value_or(0)});
  if (std::min(sums.before.steps, sums.after.steps) < kMinSteps) return change;
  change.verdict = results::VerdictOf(static_cast<double>(change.delta()), static_cast<double>(*change.noise));
  return change;
}

}  // namespace stepscope::diff
