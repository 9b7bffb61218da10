#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <string>

#include "analysis/diff/stages.h"

namespace stepscope::diff {
namespace {

// The compared steps must make up this share of each side's total step time.
constexpr double kMinComparedShare = 0.25;

results::Check CheckOf(const Change& change, const std::string& subject) {
  // The spread of only two steps could hide any change, so it is not used as noise.
  const bool noise_known = change.noise && change.verdict != Verdict::kTooFewSteps;
  return {.change = fmt::format("{} are {} slower", subject, FormatShare(change.share())),
          .loss = change.share(),
          .noise = noise_known ? std::optional(Share(*change.noise, change.before)) : std::nullopt,
          .samples = noise_known && change.noise == change.run_noise ? "runs" : "steps"};
}

void AddChecks(const StageChange& stage, const std::string& rank, std::vector<results::Check>& checks) {
  if (stage.unprofiled) return checks.push_back(CheckOf(*stage.unprofiled, "unprofiled " + DescribeSteps(stage.stage)));
  checks.push_back(CheckOf(stage.period, DescribeSteps(stage.stage) + rank));
  if (stage.loads.size() < 2 || !stage.loads[1].compared()) return;
  for (const LoadChange& load : stage.loads) {
    if (load.period.verdict == Verdict::kTooFewSteps) continue;
    checks.push_back(
        CheckOf(load.period, fmt::format("{} of {}{}", DescribeSteps(stage.stage), DescribeLoad(load), rank)));
  }
}

// Two captures of one server often differ in the sizes of their prefills and in whether they have mixed steps. A gate
// can pass without comparing those, but not without the decode steps, or if the prefills have vanished.
bool IsRequired(const StageChange& stage) {
  const bool vanished =
      std::ranges::all_of(stage.loads, [](const LoadChange& load) { return load.spans.after.empty(); });
  return stage.stage == Stage::kDecode || (stage.stage == Stage::kPrefill && vanished);
}

// Returns the compared share of step time, on the side where it is smaller.
double ComparedShare(const RankComparison& comparison) {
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

results::GateInput CollectGateInput(const std::vector<RankComparison>& comparisons) {
  results::GateInput gate_input;
  // One or two prefills of unrecorded length may not be the same work, so they count only if nothing else does.
  std::vector<results::Check> doubtful;
  for (const RankComparison& comparison : comparisons) {
    const std::string rank = comparisons.size() > 1 ? fmt::format(" on rank {}", comparison.ranks.after) : "";
    const std::size_t earlier_blockers = gate_input.blockers.size();
    for (const StageChange& stage : comparison.stages) {
      if (stage.compared()) {
        const bool unknown_prompts = HasPrompts(stage.stage) && !stage.loads[0].tokens;
        AddChecks(stage, rank,
                  unknown_prompts && stage.period.verdict == Verdict::kTooFewSteps ? doubtful : gate_input.checks);
      } else if (IsRequired(stage)) {
        gate_input.blockers.push_back(
            fmt::format("The {}{} were not compared: {}.", DescribeSteps(stage.stage), rank, stage.why_not));
      } else if (&comparison == &comparisons.front()) {
        gate_input.omissions.push_back(fmt::format("The {} were not compared.", DescribeSteps(stage.stage)));
      }
    }
    const double share = ComparedShare(comparison);
    if (share < kMinComparedShare && gate_input.blockers.size() == earlier_blockers) {
      gate_input.blockers.push_back(
          fmt::format("The similar steps make up only {} of a run's time{}. Send the same load to both.",
                      FormatShare(share), rank));
    }
  }
  if (gate_input.checks.empty()) {
    gate_input.checks = std::move(doubtful);
  } else if (!doubtful.empty()) {
    gate_input.omissions.emplace_back("Prefills of unknown length were ignored, because there were too few of them.");
  }
  if (gate_input.checks.empty())
    gate_input.blockers = {"The two runs have no similar steps. Send the same load to both."};
  return gate_input;
}

}  // namespace stepscope::diff
