#include "diagnosis/results/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::results {
namespace {

// Noise excuses a loss up to this far above the bar. Samples that hide a larger one are too poor to pass a gate.
constexpr double kMostExcusedLoss = 0.25;
// A loss that equals the bar must not fail by a rounding error.
constexpr double kRounding = 1e-9;
constexpr std::size_t kMostReasons = 4;

template <typename Predicate>
const Check* WorstOf(const std::vector<Check>& checks, Predicate counts) {
  const Check* worst = nullptr;
  for (const Check& check : checks) {
    if (counts(check) && (worst == nullptr || check.loss > worst->loss)) worst = &check;
  }
  return worst;
}

std::string Reasons(std::vector<std::string> reasons) {
  if (const std::size_t count = reasons.size(); count > kMostReasons + 1) {
    reasons.resize(kMostReasons);
    reasons.push_back(fmt::format("There are {} more reasons.", count - kMostReasons));
  }
  return Join(reasons, " ");
}

}  // namespace

Verdict VerdictOf(double loss, double noise) {
  return std::abs(loss) <= noise ? Verdict::kWithinNoise : loss > 0 ? Verdict::kSlower : Verdict::kFaster;
}

Gate JudgeGate(const Evidence& evidence, double bar) {
  const std::string limit = fmt::format("{:g}%", bar * 100);
  const auto above_bar = [&](const Check& check) { return check.loss > bar + kRounding; };
  const auto within_noise = [&](const Check& check) {
    return fmt::format("{}, above the bar of {} but within the noise of {}. Record more {} to tell.", check.change,
                       limit, FormatShare(check.noise.value_or(0)), check.samples);
  };

  std::vector<std::string> reasons = evidence.faults;
  const Check* regression =
      WorstOf(evidence.checks, [&](const Check& check) { return above_bar(check) && check.loss > check.noise; });
  if (regression != nullptr) {
    reasons.insert(
        reasons.begin(),
        fmt::format(
            "{}, above the bar of {}.{}", regression->change, limit,
            regression->noise ? "" : fmt::format(" There are too few {} to rule out noise.", regression->samples)));
  }
  const bool failed = !reasons.empty();
  reasons.insert(reasons.end(), evidence.obstacles.begin(), evidence.obstacles.end());
  if (failed) return {bar, GateState::kFailed, "Failed: " + Reasons(std::move(reasons))};

  const Check* hidden = WorstOf(
      evidence.checks, [&](const Check& check) { return !check.is_erratic && check.loss > bar + kMostExcusedLoss; });
  if (hidden != nullptr) reasons.insert(reasons.begin(), within_noise(*hidden));
  if (reasons.empty() && evidence.checks.empty()) reasons.emplace_back("Nothing was compared.");
  if (!reasons.empty()) return {bar, GateState::kNotJudged, "Not judged: " + Reasons(std::move(reasons))};

  const Check* doubtful = WorstOf(evidence.checks, above_bar);
  reasons = {doubtful != nullptr ? within_noise(*doubtful)
                                 : fmt::format("nothing that was compared is more than {} worse.", limit)};
  reasons.insert(reasons.end(), evidence.omissions.begin(), evidence.omissions.end());
  return {bar, GateState::kPassed, "Passed: " + Reasons(std::move(reasons))};
}

}  // namespace stepscope::results
