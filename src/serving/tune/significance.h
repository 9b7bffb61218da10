#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

namespace stepscope::tune {

// These gains are natural logarithms of a ratio of scores. A smaller gain than kMinGain is not worth a change. A large
// gain, about 28%, has probably moved the bottleneck. A huge gain, a doubling, can be confirmed with fewer pairs.
inline constexpr double kMinGain = 0.02, kLargeGain = 0.25, kHugeGain = std::numbers::ln2;
inline constexpr int kMinPairs = 3, kMinPairsForHugeGain = 2, kMaxPairs = 8;

// A score of 0, as when no request meets the latency limits, gets a very low but finite logarithm.
inline double LogScore(double score) { return std::log(std::max(score, 1e-9)); }

// A ratio of two scores, with its 95% confidence interval.
struct Ratio {
  double estimate = 1, low = 1, high = 1;
};

// A sequential paired t-test of whether a candidate scores higher than a reference.
//
// The caller launches the two in the order A B, B A, A B and so on, which cancels a steady drift of the machine, and
// looks at the test after each pair. The estimate is the geometric mean of the pairs' ratios, and the interval assumes
// that their logarithms are independent and roughly normal. Stopping at the first clear result would make Student's
// interval too narrow, so it is widened by a fixed factor. tests/serving/search_test.cc measures the resulting error
// rates.
struct PairedTest {
  std::vector<double> candidate, reference;  // The scores in the pairs.
  // The log scores of each side's earlier launches. They are used only to estimate the noise when there are two pairs.
  std::vector<double> earlier_candidate, earlier_reference;

  int pairs() const { return static_cast<int>(std::min(candidate.size(), reference.size())); }
  // Returns nothing with fewer than two pairs, or if the reference always scored 0.
  std::optional<Ratio> EstimateRatio() const;
  bool ShowsGain() const;
  // Returns whether the gain so far is so small that more pairs are unlikely to prove one.
  bool IsFutile() const;
};

}  // namespace stepscope::tune
