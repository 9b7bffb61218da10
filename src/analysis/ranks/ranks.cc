#include "analysis/ranks/ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/ranks/late_layers.h"
#include "analysis/ranks/straggler.h"
#include "base/core/text.h"

namespace stepscope::ranks {
namespace {

// Waiting for a profiler to start gets a caveat if it lasts this long.
constexpr Nanos kNotableStart = kMillisecond;
// Unmatched collectives get a caveat if they exceed this share of a rank's time in collectives.
constexpr double kNotableUnmatched = 0.05;

std::vector<Rank> SumRanks(const Traces& traces, const std::vector<Waits>& waits) {
  std::map<int, Rank> by_rank;
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const auto& [id, digest] = traces[trace];
    Rank& rank = by_rank.try_emplace(id.rank, Rank{id.rank, id.coordinates}).first->second;
    for (Row row = 0; row < digest->collectives.size(); ++row) {
      const Waits::Entry& entry = waits[trace].entries[row];
      rank.times += waits[trace].TimesOf(*digest, row);
      rank.matched += entry.matched;
      rank.last += entry.last;
      rank.caused += entry.caused;
    }
  }
  std::vector<Rank> ranks;
  ranks.reserve(by_rank.size());
  for (const auto& [number, rank] : by_rank) ranks.push_back(rank);
  return ranks;
}

struct StageSums {
  StageRank sums;
  std::map<std::string_view, CollectiveKernel> kernels;
};

// Sums each rank's steps that have matched collectives or, if `matched` is false, those that have none.
std::map<int, StageSums> SumSteps(const Traces& traces, const std::vector<Waits>& waits, Stage stage, bool matched) {
  std::map<int, StageSums> by_rank;
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const Digest& digest = *traces[trace].second;
    const Waits& own_waits = waits[trace];
    const int rank = traces[trace].first.rank;
    const auto counts = [&](Row step) {
      return step != kNoRow && digest.steps[step].stage == stage && own_waits.steps[step].matched == matched;
    };
    for (Row step = 0; step < digest.steps.size(); ++step) {
      if (!counts(step)) continue;
      StageRank& sums = by_rank[rank].sums;
      ++sums.steps;
      sums.span += digest.steps[step].span;
      sums.period += digest.steps[step].period;
      sums.compute += digest.steps[step].compute;
      sums.host_idle += digest.steps[step].host_idle;
      sums.caused += own_waits.steps[step].caused;
      sums.times += own_waits.steps[step].times;
    }
    std::map<Row, Times> by_kernel;
    for (Row row = 0; row < digest.collectives.size(); ++row) {
      const Digest::Collective& collective = digest.collectives[row];
      if (counts(collective.step)) by_kernel[digest.kinds[collective.kind].kernel] += own_waits.TimesOf(digest, row);
    }
    for (const auto& [row, times] : by_kernel) {
      const Digest::Kernel& kernel = digest.kernels[row];
      auto& kernels = by_rank[rank].kernels;
      kernels.try_emplace(kernel.name, CollectiveKernel{kernel.name, kernel.label}).first->second.times += times;
    }
  }
  return by_rank;
}

StageRanks MeanSteps(const Traces& traces, const std::vector<Waits>& waits, Stage stage) {
  std::map<int, StageSums> by_rank = SumSteps(traces, waits, stage, true);
  by_rank.merge(SumSteps(traces, waits, stage, false));
  StageRanks result{stage};
  std::map<std::string_view, std::pair<CollectiveKernel, int>> kernels;
  for (const auto& [rank, of] : by_rank) {
    const std::int64_t steps = of.sums.steps;
    result.ranks.push_back({rank, steps, of.sums.span / steps, of.sums.period / steps, of.sums.compute / steps,
                            of.sums.host_idle / steps, of.sums.caused / steps, of.sums.times.Per(steps)});
    for (const auto& [name, kernel] : of.kernels) {
      auto& [sum, count] = kernels.try_emplace(name, CollectiveKernel{kernel.name, kernel.label}, 0).first->second;
      sum.times += kernel.times.Per(steps);
      ++count;
    }
  }
  for (const auto& [name, sum] : kernels) {
    result.collectives.push_back({sum.first.name, sum.first.label, sum.first.times.Per(sum.second)});
  }
  std::ranges::stable_sort(result.collectives, std::greater(), [](auto& each) { return each.times.collective(); });
  return result;
}

std::vector<Group> SumGroups(const Traces& traces, const std::vector<MatchedGroup>& matched,
                             const std::vector<Waits>& waits) {
  std::map<std::vector<int>, Group> by_ranks;
  for (const MatchedGroup& group : matched) {
    std::vector<int> ranks;
    std::vector<bool> met(group.instances());
    Times times;
    for (const auto& [trace, rows, lags] : group.members) {
      ranks.push_back(traces[trace].first.rank);
      for (std::size_t instance = 0; instance < rows.size(); ++instance) {
        if (rows[instance] == kNoRow || !waits[trace].entries[rows[instance]].matched) continue;
        met[instance] = true;
        times += waits[trace].TimesOf(*traces[trace].second, rows[instance]);
      }
    }
    std::sort(ranks.begin(), ranks.end());
    Group& sum = by_ranks.try_emplace(ranks, Group{ranks, group.basis}).first->second;
    sum.collectives += std::count(met.begin(), met.end(), true);
    sum.transfer += times.transfer / std::ssize(ranks);
    sum.wait += times.wait / std::ssize(ranks);
  }
  std::vector<Group> groups;
  groups.reserve(by_ranks.size());
  for (auto& [ranks, group] : by_ranks) groups.push_back(std::move(group));
  return groups;
}

TraceSteps ListSteps(const Traces& traces, const std::vector<Clock>& clocks, const Waits& own_waits,
                     std::size_t trace) {
  const auto& [id, digest] = traces[trace];
  const Clock clock = clocks[trace];
  TraceSteps list{id.path, id.rank, id.recording, std::nullopt, traces[clock.reference].first.rank};
  if (std::ranges::count(clocks, clock.reference, &Clock::reference) > 1) list.clock_offset = clock.offset;
  for (std::size_t row = 0; row < digest->steps.size(); ++row) {
    const Digest::Step& step = digest->steps[row];
    const Waits::Step& entry = own_waits.steps[row];
    list.steps.push_back({step.stage, step.start, step.span, step.period, step.compute, entry.times, entry.matched});
  }
  return list;
}

std::string NameRanks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + JoinRuns(ranks);
}

void AddCaveats(const Traces& traces, const std::vector<MatchedGroup>& matched, const std::vector<Waits>& waits,
                Result& result) {
  if (!result.missing_ranks.empty()) {
    result.caveats.push_back(
        fmt::format("There is no trace of {}. A missing rank may have been later still, so waiting is a lower bound "
                    "and transfer an upper bound.",
                    NameRanks(result.missing_ranks)));
  }
  // On a CPU the members of a collective end far apart, so matching by order is normal there.
  if (!traces.front().second->on_host && std::ranges::any_of(matched, &MatchedGroup::by_order)) {
    result.caveats.emplace_back(
        "Some collectives were matched only by their order, because they do not overlap in time, so their split into "
        "transfer and waiting is rough. That is normal for kernels that send without waiting. Otherwise, check that "
        "the traces are from the same recording.");
  }
  std::vector<int> unmatched;
  for (const Rank& rank : result.ranks) {
    if (Share(rank.times.unmatched, rank.times.collective()) > kNotableUnmatched) unmatched.push_back(rank.rank);
  }
  if (!unmatched.empty() && !matched.empty()) {
    result.caveats.push_back(
        fmt::format("Some collectives of {} are in no other trace, so they are not split into transfer and waiting.",
                    NameRanks(unmatched)));
  }
  const auto latest = std::ranges::max_element(waits, {}, &Waits::before_recording);
  if (latest->before_recording >= kNotableStart) {
    result.caveats.push_back(fmt::format(
        "The others waited {} for rank {} before its recording began, probably while its profiler started. That counts "
        "as waiting, but not against the rank.",
        FormatDuration(latest->before_recording), traces[latest - waits.begin()].first.rank));
  }
}

void AddDecisions(const Traces& traces, const std::vector<MatchedGroup>& matched, Result& result) {
  for (const MatchedGroup& group : matched) {
    std::vector<int> ranks;
    bool has_lags = false;
    for (const MatchedGroup::Member& member : group.members) {
      ranks.push_back(traces[member.trace].first.rank);
      has_lags |= std::ranges::any_of(member.lags, [](Nanos lag) { return lag != 0; });
    }
    std::ranges::sort(ranks);
    result.decisions.push_back(
        {"ranks", NameRanks(ranks), "one group",
         fmt::format("The group is known from {}. {} of {} possible pairs of collectives were found by {}. {}",
                     group.basis, group.paired, group.possible,
                     group.by_order ? "order alone, because too few overlap" : "order and overlap",
                     has_lags ? "The members end at different times, so each waits from its start until the last "
                                "member's start, on aligned clocks."
                              : "The member with the shortest kernel is taken to have arrived last, and the others' "
                                "extra time is waiting.")});
  }
  result.decisions.push_back(
      {"ranks", "", result.straggler ? fmt::format("rank {} is the straggler", result.straggler->rank) : "no straggler",
       result.verdict});
}

}  // namespace

Times& Times::operator+=(const Times& other) {
  transfer += other.transfer;
  wait += other.wait;
  unmatched += other.unmatched;
  one_way += other.one_way;
  return *this;
}

Times Times::Per(std::int64_t count) const {
  return {transfer / count, wait / count, unmatched / count, one_way / count};
}

std::optional<Result> Compare(const Traces& traces, const std::vector<int>& missing_ranks) {
  const auto differ = [](const auto& a, const auto& b) { return a.first.rank != b.first.rank; };
  if (std::adjacent_find(traces.begin(), traces.end(), differ) == traces.end()) return std::nullopt;

  const auto [matched, clocks] = MatchGroups(traces);
  const std::vector<Waits> waits = SplitWaits(traces, matched);
  const Contrasts contrasts = ContrastRanks(traces, matched);
  Result result{.missing_ranks = missing_ranks,
                .ranks = SumRanks(traces, waits),
                .groups = SumGroups(traces, matched, waits),
                .imbalance = LargestImbalances(contrasts),
                .late_layers = FindLateLayers(traces, matched, waits)};
  for (const Stage stage : {Stage::kPrefill, Stage::kDecode, Stage::kMixed, Stage::kOther}) {
    StageRanks means = MeanSteps(traces, waits, stage);
    if (!means.ranks.empty()) result.stages.push_back(std::move(means));
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    result.traces.push_back(ListSteps(traces, clocks, waits[trace], trace));
  }
  FindStraggler(traces, matched, waits, contrasts, result);
  AddCaveats(traces, matched, waits, result);
  AddDecisions(traces, matched, result);
  return result;
}

}  // namespace stepscope::ranks
