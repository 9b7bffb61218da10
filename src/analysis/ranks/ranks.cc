#include "analysis/ranks/ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/ranks/straggler.h"
#include "base/core/text.h"

namespace stepscope::ranks {
namespace {

// Waiting for a profiler to start is worth a remark from this much on.
constexpr Nanos kNotableStart = 1'000'000;

std::vector<Rank> SumRanks(const Traces& traces, const std::vector<Ledger>& ledgers) {
  std::map<int, Rank> by_rank;
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const auto& [id, digest] = traces[trace];
    Rank& rank = by_rank.try_emplace(id.rank, Rank{id.rank, id.coordinates}).first->second;
    for (Row row = 0; row < digest->collectives.size(); ++row) {
      const Ledger::Entry& entry = ledgers[trace].entries[row];
      rank.times += ledgers[trace].TimesOf(*digest, row);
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

// By rank, over the steps that have matched collectives, or over those that have none.
std::map<int, StageSums> SumSteps(const Traces& traces, const std::vector<Ledger>& ledgers, Stage stage, bool matched) {
  std::map<int, StageSums> by_rank;
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const Digest& digest = *traces[trace].second;
    const Ledger& ledger = ledgers[trace];
    const int rank = traces[trace].first.rank;
    const auto counts = [&](Row step) {
      return step != kNoRow && digest.steps[step].stage == stage && ledger.steps[step].matched == matched;
    };
    for (Row step = 0; step < digest.steps.size(); ++step) {
      if (!counts(step)) continue;
      StageRank& sums = by_rank[rank].sums;
      ++sums.steps;
      sums.span += digest.steps[step].span;
      sums.compute += digest.steps[step].compute;
      sums.host_idle += digest.steps[step].host_idle;
      sums.caused += ledger.steps[step].caused;
      sums.times += ledger.steps[step].times;
    }
    std::map<Row, Times> by_kernel;
    for (Row row = 0; row < digest.collectives.size(); ++row) {
      const Digest::Collective& collective = digest.collectives[row];
      if (counts(collective.step)) by_kernel[digest.kinds[collective.kind].kernel] += ledger.TimesOf(digest, row);
    }
    for (const auto& [row, times] : by_kernel) {
      const Digest::Kernel& kernel = digest.kernels[row];
      auto& kernels = by_rank[rank].kernels;
      kernels.try_emplace(kernel.name, CollectiveKernel{kernel.name, kernel.label}).first->second.times += times;
    }
  }
  return by_rank;
}

StageRanks MeanSteps(const Traces& traces, const std::vector<Ledger>& ledgers, Stage stage) {
  std::map<int, StageSums> by_rank = SumSteps(traces, ledgers, stage, true);
  by_rank.merge(SumSteps(traces, ledgers, stage, false));
  StageRanks result{stage};
  std::map<std::string_view, std::pair<CollectiveKernel, int>> kernels;
  for (const auto& [rank, of] : by_rank) {
    const std::int64_t steps = of.sums.steps;
    result.ranks.push_back({rank, steps, of.sums.span / steps, of.sums.compute / steps, of.sums.host_idle / steps,
                            of.sums.caused / steps, of.sums.times.Per(steps)});
    for (const auto& [name, kernel] : of.kernels) {
      auto& [sum, count] = kernels.try_emplace(name, CollectiveKernel{kernel.name, kernel.label}, 0).first->second;
      sum.times += kernel.times.Per(steps);
      ++count;
    }
  }
  for (const auto& [name, sum] : kernels) {
    result.collectives.push_back({sum.first.name, sum.first.label, sum.first.times.Per(sum.second)});
  }
  std::stable_sort(result.collectives.begin(), result.collectives.end(),
                   [](const auto& a, const auto& b) { return a.times.collective() > b.times.collective(); });
  return result;
}

std::vector<Group> SumGroups(const Traces& traces, const std::vector<Team>& teams, const std::vector<Ledger>& ledgers) {
  std::map<std::vector<int>, Group> by_ranks;
  for (const Team& team : teams) {
    std::vector<int> ranks;
    std::vector<bool> met(team.meetings());
    Times times;
    for (const auto& [trace, seats] : team.members) {
      ranks.push_back(traces[trace].first.rank);
      for (std::size_t meeting = 0; meeting < seats.size(); ++meeting) {
        if (seats[meeting] == kNoRow || !ledgers[trace].entries[seats[meeting]].matched) continue;
        met[meeting] = true;
        times += ledgers[trace].TimesOf(*traces[trace].second, seats[meeting]);
      }
    }
    std::sort(ranks.begin(), ranks.end());
    Group& group = by_ranks.try_emplace(ranks, Group{ranks, team.basis}).first->second;
    group.collectives += std::count(met.begin(), met.end(), true);
    group.transfer += times.transfer / std::ssize(ranks);
    group.wait += times.wait / std::ssize(ranks);
  }
  std::vector<Group> groups;
  groups.reserve(by_ranks.size());
  for (auto& [ranks, group] : by_ranks) groups.push_back(std::move(group));
  return groups;
}

TraceSteps ListSteps(const Traces& traces, const std::vector<Clock>& clocks, const Ledger& ledger, std::size_t trace) {
  const auto& [id, digest] = traces[trace];
  const Clock clock = clocks[trace];
  TraceSteps list{id.path, id.rank, id.recording, std::nullopt, traces[clock.reference].first.rank};
  const auto tied = [&](const Clock& other) { return other.reference == clock.reference; };
  if (std::count_if(clocks.begin(), clocks.end(), tied) > 1) list.clock_offset = clock.offset;
  for (std::size_t row = 0; row < digest->steps.size(); ++row) {
    const Digest::Step& step = digest->steps[row];
    const Ledger::Step& entry = ledger.steps[row];
    list.steps.push_back({step.stage, step.start, step.span, step.compute, entry.times.transfer,
                          entry.matched ? std::optional(entry.times.wait) : std::nullopt});
  }
  return list;
}

std::string NameRanks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + JoinRuns(ranks);
}

void AddCaveats(const Traces& traces, const std::vector<Team>& teams, const std::vector<Ledger>& ledgers,
                Result& result) {
  if (!result.missing_ranks.empty()) {
    result.caveats.push_back(
        fmt::format("There is no trace of {}. A missing rank may have been later still, so waiting is a lower bound "
                    "and transfer an upper bound.",
                    NameRanks(result.missing_ranks)));
  }
  if (std::any_of(teams.begin(), teams.end(), [](const Team& team) { return team.by_order; })) {
    result.caveats.emplace_back(
        "Some collectives were matched by their order alone, since their ends do not keep time with each other. Check "
        "that the traces are of one capture.");
  }
  std::vector<int> unmatched;
  for (const Rank& rank : result.ranks) {
    if (rank.times.unmatched > rank.times.collective() / 20) unmatched.push_back(rank.rank);
  }
  if (!unmatched.empty() && !teams.empty()) {
    result.caveats.push_back(
        fmt::format("Some collectives of {} are in no other trace, and are not split.", NameRanks(unmatched)));
  }
  const auto latest = std::max_element(ledgers.begin(), ledgers.end(), [](const Ledger& a, const Ledger& b) {
    return a.before_recording < b.before_recording;
  });
  if (latest->before_recording >= kNotableStart) {
    result.caveats.push_back(fmt::format(
        "The others waited {} for rank {} before its recording began, probably while its profiler started. That counts "
        "as waiting, but not against the rank.",
        FormatDuration(latest->before_recording), traces[latest - ledgers.begin()].first.rank));
  }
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

  const auto [teams, clocks] = FormTeams(traces);
  const std::vector<Ledger> ledgers = KeepLedgers(traces, teams);
  const Contrasts contrasts = ContrastRanks(traces, teams);
  Result result{.missing_ranks = missing_ranks,
                .ranks = SumRanks(traces, ledgers),
                .groups = SumGroups(traces, teams, ledgers),
                .imbalance = LargestImbalances(contrasts)};
  for (const Stage stage : {Stage::kPrefill, Stage::kDecode, Stage::kMixed, Stage::kOther}) {
    StageRanks means = MeanSteps(traces, ledgers, stage);
    if (!means.ranks.empty()) result.stages.push_back(std::move(means));
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    result.traces.push_back(ListSteps(traces, clocks, ledgers[trace], trace));
  }
  JudgeRanks(traces, teams, ledgers, contrasts, result);
  AddCaveats(traces, teams, ledgers, result);
  return result;
}

}  // namespace stepscope::ranks
