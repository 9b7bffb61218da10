#include "analysis/ranks/straggler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/core/statistics.h"
#include "base/core/text.h"

namespace stepscope::ranks {
namespace {

// A straggler must cost this share of the step time more than any other rank of its groups.
constexpr double kMinShare = 0.02;
constexpr std::int64_t kMinCollectives = 3;
constexpr double kMinMatched = 0.6;
constexpr std::size_t kMaxListed = 5;
// A margin in only one stage counts if that stage has this many steps.
constexpr std::int64_t kMinStageSteps = 3;
// A margin is steady if it exceeds this many standard deviations of what two equally late ranks would show.
constexpr double kSteadyDeviations = 2;
// A straggler must cause this many times the runner-up's waiting. More is needed if the margin is not steady.
constexpr Nanos kSteadyMarginFactor = 2, kUnsteadyMarginFactor = 5;
// Its kernels or its host count as a cause if they explain more than one part in this many of the waiting.
constexpr Nanos kCauseDivisor = 4;
// A source location is named as the cause only if it has this share of the excess.
constexpr double kMinCulpritShare = 0.5;
// Locations with at most one part in this many of the largest one's time are left out.
constexpr Nanos kSiteDivisor = 20;
// The ranks are balanced if none waits for this share of its step time.
constexpr double kBalancedShare = 2 * kMinShare;
// A rank counts as late if it waits less than one part in this many of the longest wait.
constexpr double kLateDivisor = 3;

// Totals over a rank's steps that have matched collectives.
struct Tally {
  std::int64_t steps = 0, late_steps = 0;
  Nanos period = 0, caused = 0, recoverable = 0, wait = 0, unmatched = 0;
};

struct Candidate {
  int rank = 0;
  Tally all;
  std::map<Stage, Tally> stages;
  double squares = 0;  // The sum of the squares of the waiting that it caused at each collective.
  std::int64_t collectives = 0;
  std::size_t paired = 0, possible = 0;
  std::set<int> peers;

  Tally In(Stage stage) const { return stages.contains(stage) ? stages.at(stage) : Tally{}; }
};
using Candidates = std::map<int, Candidate>;

Candidates TallyRanks(const Traces& traces, const std::vector<MatchedGroup>& matched, const std::vector<Waits>& waits) {
  Candidates candidates;
  for (const MatchedGroup& group : matched) {
    for (const MatchedGroup::Member& member : group.members) {
      const int rank = traces[member.trace].first.rank;
      Candidate& candidate = candidates[rank];
      candidate.rank = rank;
      candidate.paired += group.paired;
      candidate.possible += group.possible;
      for (const MatchedGroup::Member& other : group.members) {
        if (other.trace != member.trace) candidate.peers.insert(traces[other.trace].first.rank);
      }
    }
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const auto& [id, digest] = traces[trace];
    if (!candidates.contains(id.rank)) continue;
    Candidate& candidate = candidates[id.rank];
    for (const Waits::Entry& entry : waits[trace].entries) {
      candidate.collectives += entry.matched;
      candidate.squares += std::pow(static_cast<double>(entry.caused), 2);
    }
    for (std::size_t row = 0; row < digest->steps.size(); ++row) {
      const Waits::Step& step = waits[trace].steps[row];
      if (!step.matched) continue;
      for (Tally* tally : {&candidate.all, &candidate.stages[digest->steps[row].stage]}) {
        ++tally->steps;
        tally->late_steps +=
            step.caused > step.times.wait && Share(step.caused, digest->steps[row].period) >= kMinShare;
        tally->period += digest->steps[row].period;
        tally->caused += step.caused;
        tally->recoverable += step.recoverable;
        tally->wait += step.times.wait;
        tally->unmatched += step.times.unmatched;
      }
    }
  }
  return candidates;
}

const Candidate& RunnerUpOf(const Candidate& candidate, const Candidates& candidates) {
  const auto caused = [&](int rank) { return candidates.at(rank).all.caused; };
  return candidates.at(std::ranges::max(candidate.peers, {}, caused));
}

bool HasEvidence(const Candidate& candidate) {
  return candidate.collectives >= kMinCollectives &&
         static_cast<double>(candidate.paired) >= kMinMatched * static_cast<double>(candidate.possible);
}

Nanos MarginOf(const Candidate& candidate, const Candidate& runner_up) {
  return candidate.all.caused - runner_up.all.caused;
}

bool MarginIsSteady(const Candidate& candidate, const Candidate& runner_up) {
  return static_cast<double>(MarginOf(candidate, runner_up)) >=
         kSteadyDeviations * std::sqrt(candidate.squares + runner_up.squares);
}

// The unmatched collectives may be exactly those in which the candidate waited for the runner-up.
bool MarginIsInDoubt(const Candidate& candidate, const Candidate& runner_up) {
  return !MarginIsSteady(candidate, runner_up) && candidate.all.unmatched > MarginOf(candidate, runner_up);
}

bool IsStraggler(const Candidate& candidate, const Candidates& candidates) {
  const Candidate& runner_up = RunnerUpOf(candidate, candidates);
  bool matters = Share(MarginOf(candidate, runner_up), candidate.all.period) >= kMinShare;
  for (const auto& [stage, tally] : candidate.stages) {
    matters |=
        tally.steps >= kMinStageSteps && Share(tally.caused - runner_up.In(stage).caused, tally.period) >= kMinShare;
  }
  const bool steady = MarginIsSteady(candidate, runner_up);
  return HasEvidence(candidate) && !MarginIsInDoubt(candidate, runner_up) && matters &&
         candidate.all.caused >= (steady ? kSteadyMarginFactor : kUnsteadyMarginFactor) * runner_up.all.caused;
}

// Returns the saving per step, less the average that the other ranks of its groups show by chance.
Nanos Recoverable(const Candidate& candidate, const Candidates& candidates, Stage stage) {
  const auto per_step = [&](const Candidate& of) {
    return of.In(stage).recoverable / std::max<std::int64_t>(1, of.In(stage).steps);
  };
  Nanos by_chance = 0;
  for (const int peer : candidate.peers) by_chance += per_step(candidates.at(peer));
  return std::max<Nanos>(0, per_step(candidate) - by_chance / std::ssize(candidate.peers));
}

std::vector<Digest::Site> ExtraSites(const Traces& traces, const Candidate& candidate, Stage stage) {
  std::map<int, std::int64_t> steps;
  std::map<int, std::map<std::string_view, Nanos>> totals;
  for (const auto& [id, digest] : traces) {
    steps[id.rank] += std::ranges::count(digest->steps, stage, &Digest::Step::stage);
    if (!digest->sites.contains(stage)) continue;
    for (const Digest::Site& site : digest->sites.at(stage)) totals[id.rank][site.location] += site.total;
  }
  const auto per_step = [&](int rank, std::string_view at) {
    return totals[rank][at] / std::max<Nanos>(1, steps[rank]);
  };
  std::vector<Digest::Site> sites;
  for (const auto& entry : totals[candidate.rank]) {
    std::vector<Nanos> others;
    others.reserve(candidate.peers.size());
    for (const int peer : candidate.peers) others.push_back(per_step(peer, entry.first));
    sites.push_back({std::string(entry.first), per_step(candidate.rank, entry.first) - Median(std::move(others))});
  }
  std::ranges::stable_sort(sites, std::greater(), &Digest::Site::total);
  const Nanos threshold = sites.empty() ? 0 : std::max<Nanos>(0, sites.front().total / kSiteDivisor);
  std::erase_if(sites, [&](const Digest::Site& site) { return site.total <= threshold; });
  sites.resize(std::min(sites.size(), kMaxListed));
  return sites;
}

Straggler FindCause(const Traces& traces, const Candidate& candidate, const Contrasts& contrasts) {
  const auto& [stage, tally] =
      *std::ranges::max_element(candidate.stages, {}, [](auto& entry) { return entry.second.caused; });
  Straggler straggler{candidate.rank, Cause::kUnknown, candidate.all.late_steps, candidate.all.steps, stage};
  const auto found = contrasts.find({candidate.rank, stage});
  if (found == contrasts.end()) return straggler;
  const Contrast& contrast = found->second;
  straggler.extra_compute = (contrast.compute.own - contrast.compute.others) / contrast.steps;
  straggler.extra_host_idle = (contrast.host_idle.own - contrast.host_idle.others) / contrast.steps;
  const Nanos threshold = tally.caused / tally.steps / kCauseDivisor;
  const bool kernels = straggler.extra_compute > threshold, host = straggler.extra_host_idle > threshold;
  straggler.cause = kernels && host ? Cause::kBoth : kernels ? Cause::kKernels : host ? Cause::kHost : Cause::kUnknown;
  if (kernels) straggler.kernels = SlowerKernels(*found);
  straggler.kernels.resize(std::min(straggler.kernels.size(), kMaxListed));
  if (host) straggler.sites = ExtraSites(traces, candidate, stage);
  if (!straggler.sites.empty() && Share(straggler.sites[0].total, straggler.extra_host_idle) >= kMinCulpritShare) {
    straggler.culprit = straggler.sites[0].location;
  }
  return straggler;
}

std::string DescribeStraggler(const Straggler& straggler, const Candidate& candidate, bool ranks_missing,
                              bool on_host) {
  const Tally tally = candidate.In(straggler.stage);
  const std::string step =
      straggler.stage == Stage::kOther ? "step" : fmt::format("{} step", EnumName(straggler.stage));
  std::string text = fmt::format(
      "Rank {} is the straggler{}. The others wait {} per {} for it ({} of the step), and it holds them up in {} of "
      "{}.",
      straggler.rank, ranks_missing ? " among the ranks given" : "", FormatDuration(tally.caused / tally.steps), step,
      FormatShare(Share(tally.caused, tally.period)), straggler.late_steps, FormatCount(straggler.steps, "step"));
  if (straggler.cause == Cause::kKernels || straggler.cause == Cause::kBoth) {
    text += fmt::format(" Its {} take {} longer than theirs", on_host ? "operators" : "kernels",
                        FormatDuration(straggler.extra_compute));
    text += straggler.kernels.empty()
                ? "."
                : fmt::format(", {} of that in {}.", FormatDuration(straggler.kernels[0].excess()),
                              straggler.kernels[0].label);
  }
  if (straggler.cause == Cause::kHost || straggler.cause == Cause::kBoth) {
    const std::string extra = FormatDuration(straggler.extra_host_idle);
    text += on_host ? fmt::format(" It spends {} longer between operators than they do", extra)
                    : fmt::format(" Its GPU waits {} longer for the CPU than theirs do", extra);
    text += !straggler.culprit.empty() ? fmt::format(", mostly in {}.", straggler.culprit)
            : straggler.sites.empty()  ? "; the cause is not known."
                                       : "; no single function accounts for that.";
  }
  if (straggler.cause == Cause::kUnknown) text += " Neither slower kernels nor a slower CPU explain that.";
  return text;
}

std::string ExplainNoMatches(const Result& result) {
  Times all;
  for (const Rank& rank : result.ranks) all += rank.times;
  if (all.collective() == 0) return "the traces hold no collectives, so no rank is seen to wait for another.";
  if (all.unmatched == 0) {
    return "the ranks only send, receive and broadcast. Waiting in those is a pipeline bubble, not a straggler.";
  }
  return "no collective appears in two traces. The ranks belong to different groups, or recorded different steps.";
}

std::string ExplainNoStraggler(const Candidate& top, const Candidates& candidates) {
  if (top.collectives < kMinCollectives) {
    return fmt::format("only {} could be matched; record more steps.", FormatCount(top.collectives, "collective"));
  }
  if (!HasEvidence(top)) {
    return fmt::format("only {} of the collectives that the ranks recorded at the same time could be matched.",
                       FormatShare(static_cast<double>(top.paired) / static_cast<double>(top.possible)));
  }
  const auto waiting = [](const Candidate& candidate) { return Share(candidate.all.wait, candidate.all.period); };
  const Candidate& most_waiting =
      std::ranges::max_element(candidates, {}, [&](auto& entry) { return waiting(entry.second); })->second;
  const Candidate& runner_up = RunnerUpOf(top, candidates);
  if (Share(top.all.caused, top.all.period) >= kMinShare && MarginIsInDoubt(top, runner_up)) {
    return fmt::format(
        "the others wait for rank {} in a few collectives, but more time is in collectives that could not be matched.",
        top.rank);
  }
  if (waiting(most_waiting) < kBalancedShare) {
    return fmt::format("the ranks are in balance. None waits for more than {} of its step time.",
                       FormatShare(waiting(most_waiting)));
  }
  std::vector<int> late;
  for (const int peer : most_waiting.peers) {
    if (waiting(candidates.at(peer)) < waiting(most_waiting) / kLateDivisor) late.push_back(peer);
  }
  const std::string why =
      late.size() > 1
          ? fmt::format("ranks {} are late together", JoinRuns(late))
          : fmt::format("the ranks take turns at being last (rank {} causes {} of waiting, rank {} {})", top.rank,
                        FormatDuration(top.all.caused), runner_up.rank, FormatDuration(runner_up.all.caused));
  return fmt::format("rank {} waits for {} of its step time, but no single rank is the cause: {}.", most_waiting.rank,
                     FormatShare(waiting(most_waiting)), why);
}

}  // namespace

void FindStraggler(const Traces& traces, const std::vector<MatchedGroup>& matched, const std::vector<Waits>& waits,
                   const Contrasts& contrasts, Result& result) {
  const Candidates candidates = TallyRanks(traces, matched, waits);
  if (candidates.empty()) {
    result.verdict = "Inconclusive: " + ExplainNoMatches(result);
    return;
  }
  std::vector<const Candidate*> order;
  for (const auto& [rank, candidate] : candidates) order.push_back(&candidate);
  std::ranges::stable_sort(order, std::greater(), [](auto* candidate) { return candidate->all.caused; });
  std::vector<int> also;
  for (const Candidate* candidate : order) {
    if (!IsStraggler(*candidate, candidates)) continue;
    if (result.straggler) {
      also.push_back(candidate->rank);
      continue;
    }
    result.straggler = FindCause(traces, *candidate, contrasts);
    result.verdict =
        DescribeStraggler(*result.straggler, *candidate, !result.missing_ranks.empty(), traces.front().second->on_host);
    for (StageRanks& stage : result.stages) stage.recoverable = Recoverable(*candidate, candidates, stage.stage);
  }
  if (!result.straggler) result.verdict = "Inconclusive: " + ExplainNoStraggler(*order.front(), candidates);
  if (also.empty()) return;
  std::sort(also.begin(), also.end());
  result.verdict += fmt::format(" Other groups have stragglers of their own: {} {}.",
                                also.size() > 1 ? "ranks" : "rank", JoinRuns(also));
}

}  // namespace stepscope::ranks
