#include "analysis/diff/step_groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/core/statistics.h"

namespace stepscope::diff {
namespace {

// Batch sizes and token counts are similar if they differ by at most one part in this many.
constexpr std::int64_t kSimilarityDivisor = 50;
// If the launch counts of two whole recordings differ by more than this share, they hold different work.
constexpr double kMaxLaunchDifference = 1.0 / 3;
// A larger difference in context length changes attention's time enough to mention.
constexpr double kNotableContextShare = 0.2;

using Count = std::optional<std::int64_t>;

bool AreSimilar(Count a, Count b) { return !a || !b || std::abs(*a - *b) <= std::max(*a, *b) / kSimilarityDivisor; }
bool IsUnknown(const engines::Load& load) { return !load.batch && !load.tokens; }

template <typename Value>
Nanos MedianOf(const std::vector<Side::Step>& steps, Value value) {
  std::vector<Nanos> values;
  values.reserve(steps.size());
  for (const Side::Step& step : steps) values.push_back(value(*step.step));
  return Median(std::move(values));
}

// If all steps of one side have the same stage and the other side's have none, that stage is assumed for both.
std::optional<Stage> StageForUnnamed(const Both<Side>& sides) {
  Both<std::set<Stage>> stages;
  for (const int side : {0, 1}) {
    for (const Side::Step& step : sides[side].steps) stages[side].insert(step.step->load.stage);
    if (stages[side].size() != 1) return std::nullopt;
  }
  const Stage before = *stages.before.begin(), after = *stages.after.begin();
  if ((before == Stage::kOther) == (after == Stage::kOther)) return std::nullopt;
  return before == Stage::kOther ? after : before;
}

// Joins each load that only `before` has to a similar one that only `after` has.
void JoinSimilarLoads(std::vector<StepGroup>& loads) {
  for (StepGroup& one : loads) {
    if (one.steps.before.empty() || !one.steps.after.empty()) continue;
    std::vector<StepGroup*> candidates;
    for (StepGroup& other : loads) {
      const engines::Load &a = one.load, &b = other.load;
      const bool similar = a.stage == b.stage && (a.speculative == b.speculative || IsUnknown(a) || IsUnknown(b)) &&
                           AreSimilar(a.batch, b.batch) && AreSimilar(a.tokens, b.tokens);
      if (similar && one.server == other.server && other.steps.before.empty() && !other.steps.after.empty())
        candidates.push_back(&other);
    }
    if (candidates.empty()) continue;
    // Steps of unknown load are not matched if there are several candidates.
    const auto of_stage = [&](const StepGroup& other) {
      return other.load.stage == one.load.stage && other.server == one.server;
    };
    const bool guess = IsUnknown(one.load) || IsUnknown(candidates.front()->load);
    if (guess && std::ranges::count_if(loads, of_stage) > 2) continue;
    const auto distance = [&](const StepGroup* other) {
      return std::abs(other->load.tokens.value_or(0) - one.load.tokens.value_or(0));
    };
    StepGroup& nearest = *std::ranges::min(candidates, {}, distance);
    if (IsUnknown(one.load)) one.load = nearest.load;
    one.steps.after.swap(nearest.steps.after);
  }
  std::erase_if(loads, [](const StepGroup& load) { return load.steps.before.empty() && load.steps.after.empty(); });
}

bool HoldDifferentWork(const Both<Side>& sides) {
  if (!sides.before.whole_as_step && !sides.after.whole_as_step) return false;
  const auto launches = [](const Digest::Step& step) { return static_cast<Nanos>(step.launches); };
  const Nanos before = MedianOf(sides.before.steps, launches), after = MedianOf(sides.after.steps, launches);
  return Share(std::abs(before - after), std::max(before, after)) > kMaxLaunchDifference;
}

void NoteAssumptions(const StepGroup& group, std::set<std::string>& notes) {
  const std::string steps = DescribeSteps(group.load.stage);
  if (IsUnknown(group.steps.before.front().step->load) || IsUnknown(group.steps.after.front().step->load)) {
    notes.insert(
        fmt::format("The batch size of the {} is not recorded on both sides, so it is assumed to be equal.", steps));
  }
  const auto context = [](const Digest::Step& step) {
    return step.load.prefill_lengths.value_or(engines::LengthSums{}).k +
           step.load.decode_lengths.value_or(engines::LengthSums{}).k;
  };
  const Nanos before = MedianOf(group.steps.before, context), after = MedianOf(group.steps.after, context);
  if (before > 0 && after > 0 && Share(std::abs(before - after), before) > kNotableContextShare) {
    notes.insert(fmt::format("The {} have {} contexts after than before, which by itself changes attention's time.",
                             steps, after > before ? "longer" : "shorter"));
  }
}

}  // namespace

Side SideOf(const Runs& runs, int rank, bool on_host) {
  Side side;
  std::vector<Side::Step> incomplete;
  for (int run = 0; run < std::ssize(runs); ++run) {
    for (const auto& [id, digest] : runs[run].traces) {
      if (id.rank != rank || digest.on_host != on_host) continue;
      const std::vector<runs::Server>& servers = runs[run].servers;
      const std::string_view server = servers.size() > 1 ? servers[id.server].name : std::string_view();
      for (const Digest::Step& step : digest.steps) {
        (step.incomplete ? incomplete : side.steps).push_back({&step, side.uses.size(), run, server});
      }
      for (const Digest::Use& use : digest.uses) side.uses.push_back({&use, &digest.kernels[use.kernel]});
      side.whole_as_step |= digest.whole_as_step && !digest.steps.empty();
      side.has_stacks |= digest.has_stacks;
    }
  }
  // Incomplete steps are used only if a stage has no complete ones, as in a short recording.
  std::set<Stage> whole;
  for (const Side::Step& step : side.steps) whole.insert(step.step->load.stage);
  for (const Side::Step& step : incomplete) {
    if (whole.contains(step.step->load.stage)) {
      ++side.incomplete;
    } else {
      side.steps.push_back(step);
    }
  }
  return side;
}

Sample StepGroup::EmptySample() const {
  Sample sample{.weight = static_cast<double>(std::min(steps.before.size(), steps.after.size())),
                .scale = MedianOf(steps.before, [](const Digest::Step& step) { return step.period; })};
  for (const int side : {0, 1}) {
    for (const Side::Step& step : steps[side]) sample.runs[side].push_back(step.run);
  }
  return sample;
}

std::vector<StepGroup> GroupSteps(const Both<Side>& sides, std::vector<std::string>& caveats) {
  const std::optional<Stage> named = StageForUnnamed(sides);
  const bool apart = HoldDifferentWork(sides);
  const auto has_servers = [](const Side& side) { return !side.steps.empty() && !side.steps.front().server.empty(); };
  const bool by_server = has_servers(sides.before) && has_servers(sides.after);
  std::map<std::tuple<Stage, std::string_view, bool, Count, Count, int>, StepGroup> exact;
  for (const int side : {0, 1}) {
    for (const Side::Step& step : sides[side].steps) {
      engines::Load load = step.step->load;
      load.stage = named.value_or(load.stage);
      const std::string_view server = by_server ? step.server : "";
      const std::tuple key(load.stage, server, load.speculative, load.batch, load.tokens, apart ? side : 0);
      exact.try_emplace(key, StepGroup{load, server}).first->second.steps[side].push_back(step);
    }
  }
  std::vector<StepGroup> loads;
  loads.reserve(exact.size());
  for (auto& [key, group] : exact) loads.push_back(std::move(group));
  if (!apart) JoinSimilarLoads(loads);
  std::ranges::stable_sort(loads, {}, [](auto& group) { return std::pair(group.load.stage, !group.compared()); });

  std::set<std::string> notes;
  for (const StepGroup& group : loads) {
    if (group.compared()) NoteAssumptions(group, notes);
  }
  caveats.insert(caveats.end(), notes.begin(), notes.end());
  return loads;
}

}  // namespace stepscope::diff
