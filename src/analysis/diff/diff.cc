#include "analysis/diff/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "analysis/diff/stages.h"
#include "analysis/ranks/ranks.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "diagnosis/results/server_settings.h"
#include "trace/runs/step_time.h"

namespace stepscope::diff {
namespace {

// The lowest rank is shown, unless another rank lost this much more of a step.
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
      if (std::ranges::binary_search(ranks[side], *wanted)) continue;
      throw InputError(fmt::format("--rank {}: the run {} has no such rank. It has {}.", *wanted,
                                   side == 0 ? "before" : "after", JoinRuns(ranks[side])));
    }
    return {{*wanted, *wanted}};
  }
  std::vector<Both<int>> pairs;
  for (const int rank : ranks.before) {
    if (std::ranges::binary_search(ranks.after, rank)) pairs.push_back({rank, rank});
  }
  if (pairs.empty()) pairs.push_back({ranks.before.front(), ranks.after.front()});
  return pairs;
}

// Fewer ranks are expected if the server was made smaller, but not if traces that it should have written are missing.
void CheckForLostRanks(const Both<std::vector<int>>& ranks, const Run& after, results::GateInput& gate_input) {
  std::vector<int> lost;
  std::ranges::set_difference(ranks.before, ranks.after, std::back_inserter(lost));
  const bool paired = lost.size() < ranks.before.size();
  if (lost.empty() || !paired) return;
  const bool incomplete = std::ranges::any_of(after.warnings, [](const Warning& warning) {
    return warning.code == "missing_ranks" || warning.code == "unreadable_file";
  });
  (incomplete ? gate_input.blockers : gate_input.omissions)
      .push_back(fmt::format("Only the run before has rank {}.{}", JoinRuns(lost),
                             incomplete ? " To compare one rank alone, pass --rank." : ""));
}

Both<Nanos> ComputeOf(const StageChange& stage) {
  Both<Nanos> compute;
  for (const auto& [category, time] : stage.categories) {
    if (category != catalog::Category::kCommunication)
      compute = {compute.before + time.before, compute.after + time.after};
  }
  return compute;
}

// Gives the times to the decode steps or, if there are none, to the steps of unknown stage.
void AddStepTimes(const Both<Nanos>& times, std::vector<RankComparison>& comparisons) {
  std::string problem = "the runs have no decode steps that can be compared. Leave it out.";
  bool fits = false;
  for (RankComparison& comparison : comparisons) {
    auto stage = std::ranges::find(comparison.stages, Stage::kDecode, &StageChange::stage);
    if (stage == comparison.stages.end())
      stage = std::ranges::find(comparison.stages, Stage::kOther, &StageChange::stage);
    if (stage == comparison.stages.end() || !stage->compared()) continue;
    stage->unprofiled = Change{times};
    const Both<Nanos> compute = ComputeOf(*stage);
    // Kernels on several streams can add up to more than the busy time.
    const auto fits_side = [&](int side) {
      return runs::IsBelievableStepTime(times[side], stage->period[side], std::min(compute[side], stage->busy[side]));
    };
    fits |= fits_side(0) && fits_side(1);
    problem = fmt::format(
        "{} and {} do not fit steps that take {} and {} in the traces. Give the unprofiled times of the same load, "
        "with the run before first.",
        FormatDuration(times.before), FormatDuration(times.after), FormatDuration(stage->period.before),
        FormatDuration(stage->period.after));
  }
  if (!fits) throw InputError("--step-time: " + problem);
}

// The steps of all ranks in a tensor-parallel group grow with its slowest rank, so only time outside collectives
// counts. Only the stages that `scope` compares are included.
double LossOf(const RankComparison& comparison, const RankComparison& scope) {
  Nanos loss = 0, whole = 0;
  for (const StageChange& stage : comparison.stages) {
    const auto in_scope = std::ranges::find(scope.stages, stage.stage, &StageChange::stage);
    if (in_scope == scope.stages.end() || !in_scope->compared()) continue;
    const Both<Nanos> compute = ComputeOf(stage);
    const Nanos gaps = stage.idle.delta() + stage.between.value_or(Change{}).delta();
    loss += (compute.after - compute.before + gaps) * stage.steps.before;
    whole += stage.period.before * stage.steps.before;
  }
  return whole > 0 ? Share(loss, whole) : std::numeric_limits<double>::lowest();
}

RankComparison& ChooseShown(std::vector<RankComparison>& comparisons, std::string& reason) {
  RankComparison& worst = *std::ranges::max_element(comparisons, {}, [](auto& each) { return LossOf(each, each); });
  // If a decode server has more ranks than a prefill server, its higher ranks have no prefill steps to dilute a loss.
  const bool notable = LossOf(worst, worst) > LossOf(comparisons.front(), worst) + kNotableLoss;
  if (comparisons.size() > 1) reason = notable ? "which slowed down most outside collectives" : "the lowest";
  return notable ? worst : comparisons.front();
}

}  // namespace

bool HaveSameConfiguration(const deployment::ServerSettings& a, const deployment::ServerSettings& b) {
  return std::ranges::all_of(results::CompareSettings(a.values, b.values), [](const results::SettingChange& change) {
    return results::ChangesWithEachLaunch(change.key);
  });
}

std::string DescribeLoad(const LoadChange& load) {
  std::vector<std::string> parts;
  if (load.batch) parts.push_back(fmt::format("batch {}", *load.batch));
  if (load.tokens && load.tokens != load.batch) parts.push_back(FormatCount(*load.tokens, "token"));
  if (load.speculative) parts.emplace_back("speculative");
  if (!load.server.empty()) parts.push_back("server " + load.server);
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
  std::vector<RankComparison> comparisons;
  for (const Both<int> pair : PairRanks(ranks, options.rank)) {
    comparisons.push_back(CompareStages(runs, pair, result.on_host, options.min_share));
  }
  if (options.step_times) AddStepTimes(*options.step_times, comparisons);
  if (options.fail_above) {
    results::GateInput gate_input = CollectGateInput(comparisons);
    if (!options.rank) CheckForLostRanks(ranks, after, gate_input);
    result.gate = results::EvaluateGate(gate_input, *options.fail_above);
  }
  for (const RankComparison& comparison : comparisons) {
    for (const StageChange& stage : comparison.stages) {
      if (comparisons.size() == 1 || !stage.compared()) continue;
      result.ranks.push_back({comparison.ranks.after, stage.stage, stage.period, ComputeOf(stage)});
    }
  }
  RankComparison& shown = ChooseShown(comparisons, result.rank_reason);
  result.stages = std::move(shown.stages);
  result.caveats = std::move(shown.caveats);
  result.has_steps = shown.has_steps;
  for (const int side : {0, 1}) {
    const Run& run = runs[side].front();
    result.run_count[side] = static_cast<int>(runs[side].size());
    const auto rank_of = [](const auto& trace) { return trace.first.rank; };
    result.shown[side] = std::ranges::find(run.traces, shown.ranks[side], rank_of)->first;
    result.rank_count[side] = static_cast<int>(ranks[side].size());
    result.has_arguments[side] = !run.AllSettings().values.empty();
    for (const Run& each : runs[side]) {
      for (const Warning& warning : each.warnings) {
        result.warnings.push_back(
            {warning.code, (side == 0 ? "before: " : "after: ") + warning.message, warning.count});
      }
    }
  }
  if (result.has_arguments.before && result.has_arguments.after) {
    result.arguments = results::CompareSettings(before.AllSettings().values, after.AllSettings().values);
  }
  if (std::ranges::none_of(result.stages, &StageChange::compared)) {
    result.warnings.push_back(
        {"no_like_steps",
         result.has_steps.before && result.has_steps.after
             ? "nothing was compared: the two runs have no steps of the same stage with a similar "
               "batch size and token count. Send the same load to both."
             : "nothing was compared: both runs need GPU events, or both must be steps of CPU inference."});
  } else if (runs.before.size() + runs.after.size() == 2) {
    result.caveats.emplace_back(
        "With one run per side, the variation between runs is not known, so the noise covers only the variation "
        "between steps. To measure it, give each side a folder of several runs.");
  }
  return result;
}

}  // namespace stepscope::diff
