// The verdict on a change, and the gate of `diff --fail-above`. All kinds of comparison share both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

namespace stepscope::results {

// Clocks and temperature make two runs differ by about this share, so no number of samples resolves a smaller change.
inline constexpr double kMinNoise = 0.01;

// kFaster means better, whether the figure rose or fell. kInconclusive means that the two sides did different work.
enum class Verdict : std::uint8_t { kTooFewSteps, kTooFewRuns, kInconclusive, kWithinNoise, kSlower, kFaster };
constexpr auto NamesOf(Verdict) {
  using enum Verdict;
  return std::to_array<Named<Verdict>>({{kTooFewSteps, "too_few_steps"},
                                        {kTooFewRuns, "too_few_runs"},
                                        {kInconclusive, "inconclusive"},
                                        {kWithinNoise, "within_noise"},
                                        {kSlower, "slower"},
                                        {kFaster, "faster"}});
}

// `loss` is positive if the figure became worse, and has the same unit as `noise`.
Verdict VerdictOf(double loss, double noise);

bool IsAboveThreshold(double loss, double threshold);

// One figure that was measured on similar work before and after.
struct Check {
  std::string change;            // A description such as "decode steps are 8.0% slower".
  double loss = 0;               // A share of the figure before. It is negative for a gain.
  std::optional<double> noise;   // Also a share. If it is not known, the threshold alone decides.
  const char* samples = "runs";  // What to record more of, to lower the noise.
  bool is_erratic = false;       // The figure can vary widely between runs, as a latency with queueing does.
};

// Everything that a comparison found. Each text is one or more whole sentences.
struct GateInput {
  std::vector<Check> checks;
  std::vector<std::string> failures;   // What went wrong after the change, such as lost requests.
  std::vector<std::string> blockers;   // Why something important could not be compared.
  std::vector<std::string> omissions;  // What else was left out. The gate can pass, but reports these.
};

// kFailed means that something is worse. kNotJudged means that too little could be compared, which does not pass
// either.
enum class GateState : std::uint8_t { kPassed, kFailed, kNotJudged };
constexpr auto NamesOf(GateState) {
  using enum GateState;
  return std::to_array<Named<GateState>>({{kPassed, "passed"}, {kFailed, "failed"}, {kNotJudged, "not_judged"}});
}

struct Gate {
  double threshold = 0;  // A share, so 0.05 is 5%.
  GateState state = GateState::kNotJudged;
  std::string message;
};

// The gate passes only if there is at least one check, no failure and no blocker, and no loss exceeds both the
// threshold and its noise.
Gate EvaluateGate(const GateInput& gate_input, double threshold);

}  // namespace stepscope::results
