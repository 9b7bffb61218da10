#include "diagnosis/server_diff/step_change.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "base/core/statistics.h"

namespace stepscope::server_diff {
namespace {

// The chance that any of a comparison's estimates leaves its interval through noise alone.
constexpr double kFalseAlarms = 0.05;
// For normal values, these turn a median absolute deviation into a standard deviation, and the standard error of a mean
// into that of a median.
constexpr double kDeviationPerMad = 1.48, kErrorOfMedian = 1.25;
// A cell with fewer samples than this on either side does not count with its own change.
constexpr std::int64_t kSolidCell = 10;
// So few samples may all come from one set of requests, and steps differ by up to this share from one set to another.
constexpr double kNoiseOfOneEpisode = 0.05;
// Other prompts can move the number of accepted drafts by this share.
constexpr double kAcceptanceByPrompts = 0.1;

double IndependentSamples(std::int64_t samples) {
  const auto count = static_cast<double>(samples);
  return std::min(count, 2 * std::sqrt(count));
}

// Returns the variance of the difference between the sides' means, in units of one sample's variance.
double VarianceOfDifference(const Sides<std::int64_t>& samples) {
  return 1 / IndependentSamples(samples[0]) + 1 / IndependentSamples(samples[1]);
}

// A pair is as informative as its smaller side allows.
double WeightOf(const CellPair& pair) {
  return 1 / (Share(1, pair.sides[0].samples) + Share(1, pair.sides[1].samples));
}

template <typename Figure>
double WeightedMean(std::span<const CellPair> pairs, Figure figure) {
  double sum = 0, weights = 0;
  for (const CellPair& pair : pairs) {
    sum += WeightOf(pair) * figure(pair);
    weights += WeightOf(pair);
  }
  return sum / weights;
}

// Returns the weighted median of the ratios after to before. A tie goes to the ratio that is nearer to 1.
double MedianRatio(std::span<const CellPair> pairs) {
  std::vector<std::pair<double, double>> ratios;
  double above = 0, below = 0;
  for (const CellPair& pair : pairs) {
    ratios.emplace_back(pair.sides[1].median / pair.sides[0].median, WeightOf(pair));
    above += WeightOf(pair);
  }
  std::ranges::sort(ratios);
  for (std::size_t i = 0; i + 1 < ratios.size(); ++i) {
    below += ratios[i].second;
    above -= ratios[i].second;
    if (std::abs(below - above) < 1e-9 && ratios[i].first * ratios[i + 1].first < 1) continue;
    if (below > above - 1e-9) return ratios[i].first;
  }
  return ratios.back().first;
}

Sides<std::int64_t> CountSamples(std::span<const CellPair> pairs) {
  Sides<std::int64_t> samples{};
  for (const CellPair& pair : pairs) {
    for (const int side : {0, 1}) samples[side] += pair.sides[side].samples;
  }
  return samples;
}

// Appends the logarithm of each time over the cell's median. The median of an odd number of times is one of them, and
// that one says nothing about the spread.
void AppendResiduals(const CellSteps& cell, std::vector<double>& residuals) {
  bool skip_median = cell.times.size() % 2 == 1;
  for (const double time : cell.times) {
    if (time == cell.median && std::exchange(skip_median, false)) continue;
    residuals.push_back(std::log(time / cell.median));
  }
}

// Returns how far a side's true median may lie from the measured one, upwards or downwards, as a share.
double ReachOfMedian(std::span<const CellPair> pairs, int side, bool upwards, double standard_errors) {
  // Beyond this quantile, the few samples of a small batch would only show their worst outlier.
  constexpr double kMaxOffset = 0.3;
  std::vector<double> residuals;
  for (const CellPair& pair : pairs) AppendResiduals(pair.sides[side], residuals);
  const double offset =
      std::min(kMaxOffset, standard_errors / (2 * std::sqrt(IndependentSamples(CountSamples(pairs)[side]))));
  return std::abs(std::expm1(Quantile(std::move(residuals), upwards ? 0.5 + offset : 0.5 - offset)));
}

// Returns the noise between runs as a share of the time before, or 0 with one run per side. `ratio` is after to before.
double NoiseBetweenRuns(std::span<const CellPair> pairs, double ratio) {
  Sides<std::vector<double>> levels;
  for (const int side : {0, 1}) {
    std::map<int, std::pair<double, double>> sums;  // Of a run's medians and of all runs' medians, in the run's cells.
    for (const CellPair& pair : pairs) {
      for (const auto& [run, median] : pair.sides[side].run_medians) {
        sums[run].first += WeightOf(pair) * median;
        sums[run].second += WeightOf(pair) * pair.sides[side].median;
      }
    }
    for (const auto& [run, sum] : sums) levels[side].push_back(sum.first / sum.second * (side == 0 ? 1 : ratio));
  }
  return MarginOfDifference(levels[0], levels[1]).value_or(0);
}

// Returns the part of a change in the given direction that differences between the loads could explain.
double AllowanceForLoads(std::span<const CellPair> pairs, bool is_slower) {
  const double sign = is_slower ? 1 : -1;
  const double context = WeightedMean(pairs, [](const CellPair& pair) { return pair.context_growth; });
  const double rejection = WeightedMean(pairs, [](const CellPair& pair) {
    const auto& [before, after] = pair.sides;
    return before.tokens > 1 && after.tokens > 1 ? before.tokens / after.tokens - 1 : 0;
  });
  return std::max(0.0, sign * context) + std::clamp(sign * rejection, 0.0, kAcceptanceByPrompts);
}

}  // namespace

Spread MeasureSpread(std::span<const std::span<const CellPair>> batches) {
  constexpr double kNeighbours = 1.25;
  constexpr std::size_t kMinNeighbours = 8;
  // A batch size that was seen only in one episode can be steady within it, and still differ from episode to episode.
  // That shows as a difference between the changes at neighbouring batch sizes, which a real change moves together.
  std::vector<double> within, between;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    for (const CellPair& pair : batches[i]) {
      for (const CellSteps& cell : pair.sides) AppendResiduals(cell, within);
    }
    if (i == 0 || Share(batches[i].front().batch, batches[i - 1].front().batch) > kNeighbours) continue;
    const double variance =
        VarianceOfDifference(CountSamples(batches[i])) + VarianceOfDifference(CountSamples(batches[i - 1]));
    between.push_back(std::log(MedianRatio(batches[i]) / MedianRatio(batches[i - 1])) /
                      (kErrorOfMedian * std::sqrt(variance)));
  }
  if (between.size() < kMinNeighbours) between.clear();
  Spread spread;
  for (std::vector<double>* deviations : {&within, &between}) {
    for (double& deviation : *deviations) deviation = std::abs(deviation);
    spread.deviation = std::max(spread.deviation, kDeviationPerMad * Median(*deviations));
    spread.freedom += static_cast<double>(deviations->size());
  }
  return spread;
}

StepChange EstimateChange(std::span<const CellPair> pairs, const Spread& spread, std::size_t estimates) {
  StepChange change{.first_batch = pairs.front().batch, .last_batch = pairs.back().batch};
  change.samples = CountSamples(pairs);
  const double context =
      WeightedMean(pairs, [](const CellPair& pair) { return (pair.sides[0].context + pair.sides[1].context) / 2; });
  if (context > 0) change.context = context;

  const double median_ratio = MedianRatio(pairs);
  for (const int side : {0, 1}) {
    const auto step = [&](const CellPair& pair) {
      const bool is_solid = std::min(pair.sides[0].samples, pair.sides[1].samples) >= kSolidCell;
      return side == 0 || is_solid ? pair.sides[side].median : pair.sides[0].median * median_ratio;
    };
    const auto token = [&](const CellPair& pair) { return step(pair) / std::max(1.0, pair.sides[side].tokens); };
    change.step[side] = Scaled(kSecond, WeightedMean(pairs, step));
    change.token[side] = Scaled(kSecond, WeightedMean(pairs, token));
  }
  if (std::ranges::min(change.samples) < kMinSamples || spread.freedom == 0) return change;

  const double loss = change.token_change();
  const bool is_slower = loss > 0;
  const double errors = StudentT(1 - kFalseAlarms / static_cast<double>(estimates), spread.freedom);
  const double typical = errors * kErrorOfMedian * spread.deviation * std::sqrt(VarianceOfDifference(change.samples));
  const double own =
      std::hypot(ReachOfMedian(pairs, 0, is_slower, errors), (1 + loss) * ReachOfMedian(pairs, 1, !is_slower, errors));
  // The typical spread is in logarithms, so a rise and the fall that undoes it get the same verdict.
  const double typical_share = std::abs(std::expm1(is_slower ? typical : -typical));
  const double least = std::ranges::min(change.samples) < kSolidCell ? kNoiseOfOneEpisode : results::kMinNoise;
  change.noise =
      std::max({least, typical_share, own, NoiseBetweenRuns(pairs, 1 + loss)}) + AllowanceForLoads(pairs, is_slower);
  change.verdict = results::VerdictOf(loss, *change.noise);
  return change;
}

}  // namespace stepscope::server_diff
