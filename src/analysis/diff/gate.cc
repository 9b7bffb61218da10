#include "analysis/diff/gate.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::diff {
namespace {

struct Check {
  Change change;
  std::string subject;
  bool of_unknown_prompts = false;

  bool beyond_noise() const { return change.delta() > change.noise.value_or(0); }
};

std::vector<Check> ListChecks(const std::vector<Comparison>& comparisons) {
  std::vector<Check> checks;
  for (const Comparison& comparison : comparisons) {
    const std::string rank = comparisons.size() > 1 ? fmt::format(" on rank {}", comparison.ranks.after) : "";
    for (const StageChange& stage : comparison.stages) {
      if (!stage.compared()) continue;
      checks.push_back(
          {stage.period, DescribeSteps(stage.stage) + rank, HasPrompts(stage.stage) && !stage.loads[0].tokens});
      if (stage.loads.size() < 2 || !stage.loads[1].compared()) continue;
      for (const LoadChange& load : stage.loads) {
        if (load.period.verdict == Verdict::kTooFewSteps) continue;
        checks.push_back(
            {load.period, fmt::format("{} of {}{}", DescribeSteps(stage.stage), DescribeLoad(load), rank)});
      }
    }
  }
  return checks;
}

}  // namespace

Gate JudgeGate(const std::vector<Comparison>& comparisons, double bar) {
  std::vector<Check> checks = ListChecks(comparisons);
  // A step or two of prompts whose lengths are not recorded may be other work. They count only where nothing else does.
  const auto doubtful = [](const Check& check) {
    return check.of_unknown_prompts && check.change.verdict == Verdict::kTooFewSteps;
  };
  const bool passed_over = !std::ranges::all_of(checks, doubtful) && std::erase_if(checks, doubtful) > 0;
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
    message = fmt::format("Passed: {}, above the bar of {} but within the noise of {}. Record more {} to tell.", slower,
                          limit, FormatShare(Share(*worst.change.noise, worst.change.before)),
                          worst.change.noise == worst.change.run_noise ? "runs" : "steps");
  }
  for (const StageChange& stage : comparisons.front().stages) {
    if (!stage.compared()) message += fmt::format(" The {} were not compared.", DescribeSteps(stage.stage));
  }
  if (passed_over) message += " A step or two of prompts of unknown length did not count.";
  return {bar, GateState::kPassed, message};
}

}  // namespace stepscope::diff
