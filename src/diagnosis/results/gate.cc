#include "diagnosis/results/gate.h"

#include <fmt/core.h>

#include <cctype>
#include <cmath>
#include <utility>

#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::results {
namespace {

// Noise can explain a loss up to this far above the threshold. Samples that hide a larger loss are too poor to pass.
constexpr double kMaxLossWithinNoise = 0.25;
// A loss that equals the threshold must not fail through a rounding error.
constexpr double kRounding = 1e-9;
constexpr std::size_t kMaxReasons = 4;

template <typename Predicate>
const Check* WorstOf(const std::vector<Check>& checks, Predicate counts) {
  const Check* worst = nullptr;
  for (const Check& check : checks) {
    if (counts(check) && (worst == nullptr || check.loss > worst->loss)) worst = &check;
  }
  return worst;
}

std::string AsSentenceStart(std::string phrase) {
  if (!phrase.empty()) phrase[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(phrase[0])));
  return phrase;
}

std::string Reasons(std::vector<std::string> reasons) {
  if (const std::size_t count = reasons.size(); count > kMaxReasons + 1) {
    reasons.resize(kMaxReasons);
    reasons.push_back(fmt::format("There are {} more reasons.", count - kMaxReasons));
  }
  return Join(reasons, " ");
}

}  // namespace

Verdict VerdictOf(double loss, double noise) {
  return std::abs(loss) <= noise ? Verdict::kWithinNoise : loss > 0 ? Verdict::kSlower : Verdict::kFaster;
}

bool IsAboveThreshold(double loss, double threshold) { return loss > threshold + kRounding; }

Gate EvaluateGate(const GateInput& gate_input, double threshold) {
  const std::string limit = fmt::format("{:g}%", threshold * 100);
  const auto above_threshold = [&](const Check& check) { return IsAboveThreshold(check.loss, threshold); };
  const auto within_noise = [&](const Check& check) {
    return fmt::format("{}, which is above the threshold of {} but within the noise of {}. Record more {} to be sure.",
                       AsSentenceStart(check.change), limit, FormatShare(check.noise.value_or(0)), check.samples);
  };

  std::vector<std::string> reasons = gate_input.failures;
  const Check* regression = WorstOf(
      gate_input.checks, [&](const Check& check) { return above_threshold(check) && check.loss > check.noise; });
  if (regression != nullptr) {
    const std::string doubt =
        regression->noise ? "" : fmt::format(" There are too few {} to rule out noise.", regression->samples);
    reasons.insert(reasons.begin(), fmt::format("{}, which is above the threshold of {}.{}",
                                                AsSentenceStart(regression->change), limit, doubt));
  }
  const bool failed = !reasons.empty();
  reasons.insert(reasons.end(), gate_input.blockers.begin(), gate_input.blockers.end());
  if (failed) return {threshold, GateState::kFailed, "Failed: " + Reasons(std::move(reasons))};

  const Check* hidden = WorstOf(gate_input.checks, [&](const Check& check) {
    return !check.is_erratic && check.loss > threshold + kMaxLossWithinNoise;
  });
  if (hidden != nullptr) reasons.insert(reasons.begin(), within_noise(*hidden));
  if (reasons.empty() && gate_input.checks.empty()) reasons.emplace_back("Nothing was compared.");
  if (!reasons.empty()) return {threshold, GateState::kNotJudged, "Not judged: " + Reasons(std::move(reasons))};

  const Check* doubtful = WorstOf(gate_input.checks, above_threshold);
  reasons = {doubtful != nullptr ? within_noise(*doubtful)
                                 : fmt::format("Nothing that was compared is more than {} worse.", limit)};
  reasons.insert(reasons.end(), gate_input.omissions.begin(), gate_input.omissions.end());
  return {threshold, GateState::kPassed, "Passed: " + Reasons(std::move(reasons))};
}

}  // namespace stepscope::results
