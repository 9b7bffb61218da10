#include "analysis/diff/stages.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/statistics.h"
#include "base/core/text.h"

namespace stepscope::diff {
namespace {

constexpr const char* kSideNames[] = {"before", "after"};
constexpr std::size_t kMaxLoadsNamed = 3;
// If the GPU is busy for less of a step than this, the step's period depends on the speed of the host.
constexpr double kMinBusyShare = 0.75;

using StepValue = std::optional<Nanos> (*)(const Digest::Step&);

std::optional<Nanos> PeriodOf(const Digest::Step& step) { return step.period; }

// Returns a sample for each load in which both sides have the value.
std::vector<Sample> SamplesOf(const std::vector<const StepGroup*>& loads, StepValue value_of) {
  std::vector<Sample> samples;
  for (const StepGroup* load : loads) {
    Sample sample = load->EmptySample();
    for (const int side : {0, 1}) {
      sample.runs[side].clear();
      for (const Side::Step& step : load->steps[side]) {
        const std::optional<Nanos> value = value_of(*step.step);
        if (!value) continue;
        sample.values[side].push_back(*value);
        sample.runs[side].push_back(step.run);
      }
    }
    if (!sample.values.before.empty() && !sample.values.after.empty()) samples.push_back(std::move(sample));
  }
  return samples;
}

LoadChange CompareLoad(const StepGroup& group) {
  LoadChange load{group.load.batch, group.load.tokens, group.load.speculative, std::string(group.server)};
  for (const int side : {0, 1}) {
    for (const Side::Step& step : group.steps[side]) {
      load.spans[side].push_back(step.step->span);
      load.periods[side].push_back(step.step->period);
    }
    load.period[side] = Median(load.periods[side]);
  }
  if (load.compared()) load.period = Estimate(SamplesOf({&group}, PeriodOf), Quantity::kStep);
  return load;
}

std::string ExplainNoComparison(const StageChange& stage, const Both<Side>& sides) {
  Both<std::vector<std::string>> loads;
  for (const LoadChange& load : stage.loads) {
    const std::string name = DescribeLoad(load);
    loads[load.spans.before.empty() ? 1 : 0].push_back(name.empty() ? "an unknown load" : name);
  }
  for (const int side : {0, 1}) {
    if (loads[side].empty()) return fmt::format("only the run {} has any", kSideNames[1 - side]);
    if (loads[side].size() <= kMaxLoadsNamed) continue;
    loads[side][kMaxLoadsNamed] = fmt::format("{} more", loads[side].size() - kMaxLoadsNamed);
    loads[side].resize(kMaxLoadsNamed + 1);
  }
  if (sides.before.whole_as_step || sides.after.whole_as_step) return "the recordings hold different amounts of work";
  return fmt::format("their loads differ. Before: {}. After: {}", Join(loads.before, "; "), Join(loads.after, "; "));
}

void CompareTimes(const std::vector<const StepGroup*>& loads, StageChange& stage) {
  for (const StepGroup* load : loads) {
    for (const int side : {0, 1}) stage.steps[side] += std::ssize(load->steps[side]);
  }
  const auto estimate = [&](StepValue value) { return Estimate(SamplesOf(loads, value), Quantity::kStep); };
  stage.period = estimate(PeriodOf);
  stage.span = estimate([](const Digest::Step& step) { return std::optional(step.span); });
  stage.busy = estimate([](const Digest::Step& step) { return std::optional(step.busy); });
  stage.idle = estimate([](const Digest::Step& step) { return std::optional(step.span - step.busy); });
  const std::vector<Sample> between = SamplesOf(loads, [](const Digest::Step& step) { return step.between; });
  if (!between.empty()) stage.between = Estimate(between, Quantity::kStep);
}

void NoteRecordings(const Both<Side>& sides, std::vector<std::string>& caveats) {
  for (const int side : {0, 1}) {
    const Side& own = sides[side];
    const char* name = kSideNames[side];
    if (own.whole_as_step) {
      caveats.push_back(fmt::format("No steps were found in the run {}, so its whole recording counts as one.", name));
    }
    if (own.incomplete > 0) {
      caveats.push_back(fmt::format("Ignored {} of the run {}, because the trace lacks some of the kernels.",
                                    FormatCount(static_cast<std::int64_t>(own.incomplete), "step"), name));
    }
    if (std::any_of(own.steps.begin(), own.steps.end(), [](const Side::Step& step) { return step.step->incomplete; })) {
      caveats.push_back(fmt::format("Compared steps of the run {} lack some kernels, so they may look short.", name));
    }
    if (own.has_stacks && !sides[1 - side].has_stacks) {
      caveats.push_back(fmt::format(
          "Only the run {} recorded Python stacks, which slows the host and inflates its idle time.", name));
    }
  }
}

}  // namespace

RankComparison CompareStages(const Both<Runs>& runs, Both<int> ranks, bool on_host, double min_share) {
  const Both<Side> sides{SideOf(runs.before, ranks.before, on_host), SideOf(runs.after, ranks.after, on_host)};
  RankComparison comparison{.ranks = ranks, .has_steps = {!sides.before.steps.empty(), !sides.after.steps.empty()}};
  NoteRecordings(sides, comparison.caveats);
  const std::vector<StepGroup> loads = GroupSteps(sides, comparison.caveats);
  for (auto group = loads.begin(); group != loads.end();) {
    StageChange& stage = comparison.stages.emplace_back(StageChange{group->load.stage});
    std::vector<const StepGroup*> compared;
    for (; group != loads.end() && group->load.stage == stage.stage; ++group) {
      stage.loads.push_back(CompareLoad(*group));
      if (group->compared()) compared.push_back(&*group);
    }
    if (compared.empty()) {
      stage.why_not = ExplainNoComparison(stage, sides);
      continue;
    }
    CompareTimes(compared, stage);
    for (const int side : {0, 1})
      stage.inflated |= !on_host && stage.busy[side] < Scaled(stage.period[side], kMinBusyShare);
    CompareKernels(sides, compared, min_share, stage);
  }
  return comparison;
}

}  // namespace stepscope::diff
