#include "serving/tune/significance.h"

#include <utility>

#include "base/core/statistics.h"

namespace stepscope::tune {
namespace {

constexpr double kWideningForEarlyStop = 1.2;
// The test gives up once the mean gain is below this share of its margin of error.
constexpr double kFutileShareOfMargin = 0.15;

std::vector<double> PairDifferences(const PairedTest& test, bool of_logarithms) {
  std::vector<double> values(test.pairs());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = of_logarithms ? std::log(test.candidate[i] / test.reference[i]) : test.candidate[i] - test.reference[i];
  return values;
}

// Two pairs say little about the noise, so this margin pools the variance of all launches of both sides.
double PooledMargin(const PairedTest& test) {
  double squares = 0, freedom = 0;
  for (auto [scores, logs] :
       {std::pair(test.candidate, test.earlier_candidate), {test.reference, test.earlier_reference}}) {
    for (const double score : scores) logs.push_back(LogScore(score));
    squares += SquaredDeviations(logs);
    freedom += static_cast<double>(logs.size() - 1);
  }
  return StudentT(0.95, freedom) * std::sqrt(2 * squares / freedom / test.pairs());
}

}  // namespace

std::optional<Ratio> PairedTest::EstimateRatio() const {
  if (pairs() < 2 || Mean(reference) == 0) return std::nullopt;
  // A score of 0 has no logarithm, so the test then uses plain differences.
  const bool has_zero = std::ranges::count(candidate, 0) + std::ranges::count(reference, 0) > 0;
  const std::vector<double> values = PairDifferences(*this, !has_zero);
  const double mean = Mean(values);
  const bool pools = pairs() < kMinPairs && !has_zero && mean >= kHugeGain;
  const double margin = kWideningForEarlyStop * (pools ? PooledMargin(*this) : MarginOfMean(values));
  const auto ratio = [&](double gap) { return has_zero ? std::max(0.0, 1 + gap / Mean(reference)) : std::exp(gap); };
  return Ratio{ratio(mean), ratio(mean - margin), ratio(mean + margin)};
}

bool PairedTest::ShowsGain() const {
  const std::optional<Ratio> ratio = EstimateRatio();
  if (pairs() < kMinPairs) return ratio && LogScore(ratio->estimate) >= kHugeGain && LogScore(ratio->low) > kLargeGain;
  if (ratio) return ratio->low > 1 && std::log(ratio->estimate) >= kMinGain;
  const std::vector<double> differences = PairDifferences(*this, false);
  return Mean(differences) > kWideningForEarlyStop * MarginOfMean(differences);
}

bool PairedTest::IsFutile() const {
  const std::optional<Ratio> ratio = EstimateRatio();
  if (!ratio) return pairs() >= 2 && Mean(candidate) == 0;
  if (pairs() < kMinPairs) return ratio->estimate < 1;
  return LogScore(ratio->estimate) < std::max(kMinGain, kFutileShareOfMargin * std::log(ratio->high / ratio->estimate));
}

}  // namespace stepscope::tune
