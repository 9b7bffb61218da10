#include "analysis/diff/gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <string>

namespace stepscope::diff {
namespace {

// The steps that were compared must hold this share of each side's time in steps.
constexpr double kLeastComparedShare = 0.25;

results::Check CheckOf(const Change& change, const std::string& subject) {
  // The spread of two steps can hide any change, so it excuses none.
  const bool noise_known = change.noise && change.verdict != Verdict::kTooFewSteps;
  return {.change = fmt::format("{} are {} slower", subject, FormatShare(change.share())),
          .loss = change.share(),
          .noise = noise_known ? std::optional(Share(*change.noise, change.before)) : std::nullopt,
          .samples = noise_known && change.noise == change.run_noise ? "runs" : "steps"};
}

void AddChecks(const StageChange& stage, const std::string& rank, std::vector<results::Check>& checks) {
  checks.push_back(CheckOf(stage.period, DescribeSteps(stage.stage) + rank));
  if (stage.loads.size() < 2 || !stage.loads[1].compared()) return;
  for (const LoadChange& load : stage.loads) {
    if (load.period.verdict == Verdict::kTooFewSteps) continue;
    checks.push_back(
        CheckOf(load.period, fmt::format("{} of {}{}", DescribeSteps(stage.stage), DescribeLoad(load), rank)));
  }
}

// Two captures of one server often differ in the sizes of their prefills and in whether they have mixed steps. A gate
// can pass without those, but not without the decode steps, or without a stage that has vanished.
bool IsNeeded(const StageChange& stage) {
  const bool vanished =
      std::ranges::all_of(stage.loads, [](const LoadChange& load) { return load.spans.after.empty(); });
  return stage.stage == Stage::kDecode || (stage.stage == Stage::kPrefill && vanished);
}

// On the side where it is smaller.
double ComparedShare(const Comparison& comparison) {
  Both<Nanos> compared, all;
  for (const StageChange& stage : comparison.stages) {
    for (const LoadChange& load : stage.loads) {
      for (const int side : {0, 1}) {
        const Nanos time = std::accumulate(load.periods[side].begin(), load.periods[side].end(), Nanos{0});
        all[side] += time;
        if (load.compared()) compared[side] += time;
      }
    }
  }
  return std::min(Share(compared.before, all.before), Share(compared.after, all.after));
}

}  // namespace

results::Evidence GatherEvidence(const std::vector<Comparison>& comparisons) {
  results::Evidence evidence;
  // A step or two of prompts whose lengths are not recorded may be other work. They count only where nothing else does.
  std::vector<results::Check> doubtful;
  for (const Comparison& comparison : comparisons) {
    const std::string rank = comparisons.size() > 1 ? fmt::format(" on rank {}", comparison.ranks.after) : "";
    const std::size_t earlier_obstacles = evidence.obstacles.size();
    for (const StageChange& stage : comparison.stages) {
      if (stage.compared()) {
        const bool unknown_prompts = HasPrompts(stage.stage) && !stage.loads[0].tokens;
        AddChecks(stage, rank,
                  unknown_prompts && stage.period.verdict == Verdict::kTooFewSteps ? doubtful : evidence.checks);
      } else if (IsNeeded(stage)) {
        evidence.obstacles.push_back(
            fmt::format("The {}{} were not compared: {}.", DescribeSteps(stage.stage), rank, stage.why_not));
      } else if (&comparison == &comparisons.front()) {
        evidence.omissions.push_back(fmt::format("The {} were not compared.", DescribeSteps(stage.stage)));
      }
    }
    const double share = ComparedShare(comparison);
    if (share < kLeastComparedShare && evidence.obstacles.size() == earlier_obstacles) {
      evidence.obstacles.push_back(fmt::format("Like steps hold only {} of a run's time{}. Put the same load on both.",
                                               FormatShare(share), rank));
    }
  }
  if (evidence.checks.empty()) {
    evidence.checks = std::move(doubtful);
  } else if (!doubtful.empty()) {
    evidence.omissions.emplace_back("A step or two of prompts of unknown length did not count.");
  }
  if (evidence.checks.empty()) evidence.obstacles = {"the two runs have no like steps. Put the same load on both."};
  return evidence;
}

}  // namespace stepscope::diff
