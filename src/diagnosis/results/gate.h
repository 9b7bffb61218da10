// The verdict on a change, and the gate of `diff --fail-above`. Traces and benchmark results share both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

namespace stepscope::results {

// Two runs differ in clocks and temperature by this share of a figure. No number of samples resolves less.
inline constexpr double kLeastNoise = 0.01;

// `kFaster` is the better way, whichever way the figure goes. `kInconclusive` means that the two sides did unlike work.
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

// `loss` is positive where the figure became worse, and has the unit of `noise`.
Verdict VerdictOf(double loss, double noise);

// One figure that was measured on like work before and after.
struct Check {
  std::string change;            // In words: "decode steps are 8.0% slower".
  double loss = 0;               // As a share of the figure before. It is negative for a gain.
  std::optional<double> noise;   // Likewise. Where it is not known, the bar alone decides.
  const char* samples = "runs";  // What to record more of, to lower the noise.
  bool is_erratic = false;       // It can vary widely between runs of one server, as a latency with queueing does.
};

// All that a comparison found. Each text is one or more whole sentences.
struct Evidence {
  std::vector<Check> checks;
  std::vector<std::string> faults;     // What went wrong afterwards, such as lost requests.
  std::vector<std::string> obstacles;  // Why something that matters could not be compared.
  std::vector<std::string> omissions;  // What else was left out. A gate that passes names it.
};

// kFailed: something is worse. kNotJudged: nothing is known to be worse, but too little was compared. Neither passes.
enum class GateState : std::uint8_t { kPassed, kFailed, kNotJudged };
constexpr auto NamesOf(GateState) {
  using enum GateState;
  return std::to_array<Named<GateState>>({{kPassed, "passed"}, {kFailed, "failed"}, {kNotJudged, "not_judged"}});
}

struct Gate {
  double bar = 0;  // 0.05 is 5%.
  GateState state = GateState::kNotJudged;
  std::string message;
};

// Passes only if there is a check, no fault and no obstacle, and no loss exceeds both the bar and its noise.
Gate JudgeGate(const Evidence& evidence, double bar);

}  // namespace stepscope::results
