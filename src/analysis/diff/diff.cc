#include "analysis/diff/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "analysis/diff/arguments.h"
#include "analysis/diff/gate.h"
#include "analysis/ranks/ranks.h"
#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::diff {
namespace {

// Another rank than the lowest is shown if it lost this much more of a step.
constexpr double kNotableLoss = 0.02;

std::vector<int> RanksOf(const Run& run) {
  std::vector<int> ranks;
  for (const auto& [id, digest] : run.traces) {
    if (ranks.empty() || ranks.back() != id.rank) ranks.push_back(id.rank);
  }
  return ranks;
}

std::vector<Both<int>> PairRanks(const Both<std::vector<int>>& ranks, std::optional<int> wanted) {
  if (wanted) {
    for (const int side : {0, 1}) {
      if (std::binary_search(ranks[side].begin(), ranks[side].end(), *wanted)) continue;
      throw InputError(fmt::format("--rank {}: the run {} has no such rank. It has {}.", *wanted,
                                   side == 0 ? "before" : "after", JoinRuns(ranks[side])));
    }
    return {{*wanted, *wanted}};
  }
  std::vector<Both<int>> pairs;
  for (const int rank : ranks.before) {
    if (std::binary_search(ranks.after.begin(), ranks.after.end(), rank)) pairs.push_back({rank, rank});
  }
  if (pairs.empty()) pairs.push_back({ranks.before.front(), ranks.after.front()});
  return pairs;
}

// A server that was made smaller has fewer ranks. One that should have written more traces than it did has lost some.
void CheckForLostRanks(const Both<std::vector<int>>& ranks, const Run& after, results::Evidence& evidence) {
  std::vector<int> lost;
  std::ranges::set_difference(ranks.before, ranks.after, std::back_inserter(lost));
  const bool paired = lost.size() < ranks.before.size();
  if (lost.empty() || !paired) return;
  const bool incomplete = std::ranges::any_of(after.warnings, [](const Warning& warning) {
    return warning.code == "missing_ranks" || warning.code == "unreadable_file";
  });
  (incomplete ? evidence.obstacles : evidence.omissions)
      .push_back(fmt::format("Only the run before has rank {}.{}", JoinRuns(lost),
                             incomplete ? " To judge one rank alone, pass --rank." : ""));
}

Both<Nanos> ComputeOf(const StageChange& stage) {
  Both<Nanos> compute;
  for (const auto& [category, time] : stage.categories) {
    if (category != catalog::Category::kCommunication)
      compute = {compute.before + time.before, compute.after + time.after};
  }
  return compute;
}

// The steps of a tensor group all grow with its slowest rank, so what tells is the time outside collectives.
double LossOf(const Comparison& comparison) {
  Nanos loss = 0, whole = 0;
  for (const StageChange& stage : comparison.stages) {
    const Both<Nanos> compute = ComputeOf(stage);
    const Nanos gaps = stage.idle.delta() + stage.between.value_or(Change{}).delta();
    loss += (compute.after - compute.before + gaps) * stage.steps.before;
    whole += stage.period.before * stage.steps.before;
  }
  return whole > 0 ? Share(loss, whole) : std::numeric_limits<double>::lowest();
}

Comparison& ChooseShown(std::vector<Comparison>& comparisons, std::string& reason) {
  Comparison& worst = *std::max_element(comparisons.begin(), comparisons.end(),
                                        [](const auto& a, const auto& b) { return LossOf(a) < LossOf(b); });
  const bool notable = LossOf(worst) > LossOf(comparisons.front()) + kNotableLoss;
  if (comparisons.size() > 1) reason = notable ? "the one that fared worst outside collectives" : "the lowest";
  return notable ? worst : comparisons.front();
}

}  // namespace

std::string DescribeLoad(const LoadChange& load) {
  std::vector<std::string> parts;
  if (load.batch) parts.push_back(fmt::format("batch {}", *load.batch));
  if (load.tokens && load.tokens != load.batch) parts.push_back(FormatCount(*load.tokens, "token"));
  if (load.speculative) parts.emplace_back("speculative");
  return Join(parts, ", ");
}

std::string DescribeSteps(Stage stage) {
  return stage == Stage::kOther ? "steps" : fmt::format("{} steps", EnumName(stage));
}

Result Compare(const Both<Runs>& runs, const Options& options) {
  const Run &before = runs.before.front(), &after = runs.after.front();
  const auto on_host = [](const Run& run) {
    return std::ranges::any_of(run.traces, [](auto& trace) { return trace.second.on_host; });
  };
  Result result{.on_host = on_host(before) && on_host(after)};
  const Both<std::vector<int>> ranks{RanksOf(before), RanksOf(after)};
  std::vector<Comparison> comparisons;
  for (const Both<int> pair : PairRanks(ranks, options.rank)) {
    comparisons.push_back(CompareStages(runs, pair, result.on_host, options.min_share));
  }
  if (options.fail_above) {
    results::Evidence evidence = GatherEvidence(comparisons);
    if (!options.rank) CheckForLostRanks(ranks, after, evidence);
    result.gate = results::JudgeGate(evidence, *options.fail_above);
  }
  for (const Comparison& comparison : comparisons) {
    for (const StageChange& stage : comparison.stages) {
      if (comparisons.size() == 1 || !stage.compared()) continue;
      result.ranks.push_back({comparison.ranks.after, stage.stage, stage.period, ComputeOf(stage)});
    }
  }
  Comparison& shown = ChooseShown(comparisons, result.rank_reason);
  result.stages = std::move(shown.stages);
  result.caveats = std::move(shown.caveats);
  result.has_steps = shown.has_steps;
  for (const int side : {0, 1}) {
    const Run& run = runs[side].front();
    result.run_count[side] = static_cast<int>(runs[side].size());
    const auto of_rank = [&](const auto& trace) { return trace.first.rank == shown.ranks[side]; };
    result.shown[side] = std::find_if(run.traces.begin(), run.traces.end(), of_rank)->first;
    result.rank_count[side] = static_cast<int>(ranks[side].size());
    result.has_arguments[side] = !run.server_arguments.values.empty();
    for (const Run& each : runs[side]) {
      for (const Warning& warning : each.warnings) {
        result.warnings.push_back(
            {warning.code, (side == 0 ? "before: " : "after: ") + warning.message, warning.count});
      }
    }
  }
  if (result.has_arguments.before && result.has_arguments.after) {
    result.arguments = CompareArguments(before.server_arguments, after.server_arguments);
  }
  if (std::none_of(result.stages.begin(), result.stages.end(), [](const auto& stage) { return stage.compared(); })) {
    result.warnings.push_back(
        {"no_like_steps",
         result.has_steps.before && result.has_steps.after
             ? "nothing was compared: the two runs have no steps of like stage, "
               "batch size and tokens. Put the same load on both."
             : "nothing was compared: both runs need GPU events, or both must be steps of CPU inference."});
  } else if (runs.before.size() + runs.after.size() == 2) {
    result.caveats.emplace_back(
        "With one run a side, the variation between runs is not known, and the noise is only that between steps. To "
        "measure it, give each side a folder of several runs.");
  }
  return result;
}

}  // namespace stepscope::diff
