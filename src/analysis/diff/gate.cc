#include "analysis/diff/gate.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::diff {
namespace {

struct Check {
  Change change;
  std::string subject;

  bool beyond_noise() const { return change.delta() > change.noise.value_or(0); }
};

std::vector<Check> ListChecks(const std::vector<Comparison>& comparisons) {
  std::vector<Check> checks;
  for (const Comparison& comparison : comparisons) {
    const std::string rank = comparisons.size() > 1 ? fmt::format(" on rank {}", comparison.ranks.after) : "";
    for (const StageChange& stage : comparison.stages) {
      if (!stage.compared()) continue;
      checks.push_back({stage.step, DescribeSteps(stage.stage) + rank});
      if (stage.loads.size() < 2 || !stage.loads[1].compared()) continue;
      for (const LoadChange& load : stage.loads) {
        if (load.step.verdict == Verdict::kTooFewSteps) continue;
        checks.push_back({load.step, fmt::format("{} of {}{}", DescribeSteps(stage.stage), DescribeLoad(load), rank)});
      }
    }
  }
  return checks;
}

// Time between steps can be a wait for requests, so it never fails the gate.
std::string RemarkOnGaps(const std::vector<Comparison>& comparisons, double bar) {
  for (const Comparison& comparison : comparisons) {
    for (const StageChange& stage : comparison.stages) {
      if (!stage.between || stage.between->verdict != Verdict::kSlower) continue;
      if (Share(stage.between->delta(), stage.step.before) <= bar) continue;
      return fmt::format(" The gate does not cover the time between {}, which grew by {}.", DescribeSteps(stage.stage),
                         FormatDuration(stage.between->delta()));
    }
  }
  return "";
}

}  // namespace

Gate JudgeGate(const std::vector<Comparison>& comparisons, double bar) {
  const std::vector<Check> checks = ListChecks(comparisons);
  if (checks.empty()) {
    return {bar, GateState::kNotJudged, "Not judged: the two runs have no like steps. Put the same load on both."};
  }
  const auto severity = [&](const Check& check) {
    return std::pair(check.change.share() > bar && check.beyond_noise(), check.change.share());
  };
  const Check& worst =
      *std::max_element(checks.begin(), checks.end(), [&](auto& a, auto& b) { return severity(a) < severity(b); });
  const std::string limit = fmt::format("{:g}%", bar * 100);
  const std::string slower = fmt::format("{} are {} slower", worst.subject, FormatShare(worst.change.share()));
  if (severity(worst).first) {
    const bool few = worst.change.verdict == Verdict::kTooFewSteps;
    return {bar, GateState::kFailed,
            fmt::format("Failed: {}, above the bar of {}.{}", slower, limit,
                        few ? " There are too few steps to rule out noise." : "")};
  }
  std::string message = fmt::format("Passed: no stage's steps are more than {} slower.", limit);
  if (worst.change.share() > bar) {
    message = fmt::format("Passed: {}, above the bar of {} but within the noise of {}. Record more steps to tell.",
                          slower, limit, FormatShare(Share(*worst.change.noise, worst.change.before)));
  }
  for (const StageChange& stage : comparisons.front().stages) {
    if (!stage.compared()) message += fmt::format(" The {} were not compared.", DescribeSteps(stage.stage));
  }
  return {bar, GateState::kPassed, message + RemarkOnGaps(comparisons, bar)};
}

}  // namespace stepscope::diff
