#include "analysis/ranks/straggler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/core/statistics.h"
#include "base/core/text.h"

namespace stepscope::ranks {
namespace {

// A straggler costs at least this share of step time more than any other rank of its groups.
constexpr double kLeastShare = 0.02;
constexpr std::int64_t kFewestCollectives = 3;
constexpr double kLeastMatched = 0.6;
constexpr std::size_t kMostListed = 5;

// Over a rank's steps that have matched collectives.
struct Tally {
  std::int64_t steps = 0, late_steps = 0;
  Nanos span = 0, caused = 0, recoverable = 0, wait = 0, unmatched = 0;
};

struct Suspect {
  int rank = 0;
  Tally all;
  std::map<Stage, Tally> stages;
  double squares = 0;  // Of what it caused at each collective.
  std::int64_t collectives = 0;
  std::size_t paired = 0, possible = 0;
  std::set<int> peers;

  Tally In(Stage stage) const { return stages.contains(stage) ? stages.at(stage) : Tally{}; }
};
using Suspects = std::map<int, Suspect>;

Suspects FindSuspects(const Traces& traces, const std::vector<Team>& teams, const std::vector<Ledger>& ledgers) {
  Suspects suspects;
  for (const Team& team : teams) {
    for (const Team::Member& member : team.members) {
      const int rank = traces[member.trace].first.rank;
      Suspect& suspect = suspects[rank];
      suspect.rank = rank;
      suspect.paired += team.paired;
      suspect.possible += team.possible;
      for (const Team::Member& other : team.members) {
        if (other.trace != member.trace) suspect.peers.insert(traces[other.trace].first.rank);
      }
    }
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const auto& [id, digest] = traces[trace];
    if (!suspects.contains(id.rank)) continue;
    Suspect& suspect = suspects[id.rank];
    for (const Ledger::Entry& entry : ledgers[trace].entries) {
      suspect.collectives += entry.matched;
      suspect.squares += std::pow(static_cast<double>(entry.caused), 2);
    }
    for (std::size_t row = 0; row < digest->steps.size(); ++row) {
      const Ledger::Step& step = ledgers[trace].steps[row];
      if (!step.matched) continue;
      for (Tally* tally : {&suspect.all, &suspect.stages[digest->steps[row].stage]}) {
        ++tally->steps;
        tally->late_steps +=
            step.caused > step.times.wait && Share(step.caused, digest->steps[row].span) >= kLeastShare;
        tally->span += digest->steps[row].span;
        tally->caused += step.caused;
        tally->recoverable += step.recoverable;
        tally->wait += step.times.wait;
        tally->unmatched += step.times.unmatched;
      }
    }
  }
  return suspects;
}

const Suspect& RivalOf(const Suspect& suspect, const Suspects& suspects) {
  return suspects.at(*std::max_element(suspect.peers.begin(), suspect.peers.end(), [&](int a, int b) {
    return suspects.at(a).all.caused < suspects.at(b).all.caused;
  }));
}

bool HasEvidence(const Suspect& suspect) {
  return suspect.collectives >= kFewestCollectives &&
         static_cast<double>(suspect.paired) >= kLeastMatched * static_cast<double>(suspect.possible);
}

Nanos LeadOf(const Suspect& suspect, const Suspect& rival) { return suspect.all.caused - rival.all.caused; }

// Were the two equally likely to be the late one, the lead would be within twice its standard deviation.
bool LeadIsSteady(const Suspect& suspect, const Suspect& rival) {
  return static_cast<double>(LeadOf(suspect, rival)) >= 2 * std::sqrt(suspect.squares + rival.squares);
}

// The collectives that could not be matched may be just those in which the suspect waited for its rival.
bool LeadIsInDoubt(const Suspect& suspect, const Suspect& rival) {
  return !LeadIsSteady(suspect, rival) && suspect.all.unmatched > LeadOf(suspect, rival);
}

bool StandsOut(const Suspect& suspect, const Suspects& suspects) {
  const Suspect& rival = RivalOf(suspect, suspects);
  bool matters = Share(LeadOf(suspect, rival), suspect.all.span) >= kLeastShare;
  for (const auto& [stage, tally] : suspect.stages) {
    matters |= tally.steps >= 3 && Share(tally.caused - rival.In(stage).caused, tally.span) >= kLeastShare;
  }
  const bool steady = LeadIsSteady(suspect, rival);
  return HasEvidence(suspect) && !LeadIsInDoubt(suspect, rival) && matters &&
         suspect.all.caused >= (steady ? 2 : 5) * rival.all.caused;
}

// Per step, beyond what chance gives any rank of its groups.
Nanos Recoverable(const Suspect& suspect, const Suspects& suspects, Stage stage) {
  const auto per_step = [&](const Suspect& of) {
    return of.In(stage).recoverable / std::max<std::int64_t>(1, of.In(stage).steps);
  };
  Nanos usual = 0;
  for (const int peer : suspect.peers) usual += per_step(suspects.at(peer));
  return std::max<Nanos>(0, per_step(suspect) - usual / std::ssize(suspect.peers));
}

std::vector<Digest::Site> ExtraSites(const Traces& traces, const Suspect& suspect) {
  std::map<int, std::int64_t> steps;
  std::map<int, std::map<std::string_view, Nanos>> totals;
  for (const auto& [id, digest] : traces) {
    steps[id.rank] += std::ssize(digest->steps);
    for (const Digest::Site& site : digest->sites) totals[id.rank][site.location] += site.total;
  }
  const auto per_step = [&](int rank, std::string_view at) {
    return totals[rank][at] / std::max<Nanos>(1, steps[rank]);
  };
  std::vector<Digest::Site> sites;
  for (const auto& entry : totals[suspect.rank]) {
    std::vector<Nanos> others;
    others.reserve(suspect.peers.size());
    for (const int peer : suspect.peers) others.push_back(per_step(peer, entry.first));
    sites.push_back({std::string(entry.first), per_step(suspect.rank, entry.first) - Median(std::move(others))});
  }
  std::stable_sort(sites.begin(), sites.end(), [](const auto& a, const auto& b) { return a.total > b.total; });
  const Nanos least = sites.empty() ? 0 : std::max<Nanos>(0, sites.front().total / 20);
  std::erase_if(sites, [&](const Digest::Site& site) { return site.total <= least; });
  sites.resize(std::min(sites.size(), kMostListed));
  return sites;
}

Straggler Examine(const Traces& traces, const Suspect& suspect, const Contrasts& contrasts) {
  const auto& [stage, tally] = *std::max_element(suspect.stages.begin(), suspect.stages.end(),
                                                 [](auto& a, auto& b) { return a.second.caused < b.second.caused; });
  Straggler straggler{suspect.rank, Cause::kUnknown, suspect.all.late_steps, suspect.all.steps, stage};
  const auto found = contrasts.find({suspect.rank, stage});
  if (found == contrasts.end()) return straggler;
  const Contrast& contrast = found->second;
  straggler.extra_compute = (contrast.compute.own - contrast.compute.others) / contrast.steps;
  straggler.extra_host_idle = (contrast.host_idle.own - contrast.host_idle.others) / contrast.steps;
  const Nanos quarter = tally.caused / tally.steps / 4;
  const bool kernels = straggler.extra_compute > quarter, host = straggler.extra_host_idle > quarter;
  straggler.cause = kernels && host ? Cause::kBoth : kernels ? Cause::kKernels : host ? Cause::kHost : Cause::kUnknown;
  if (kernels) straggler.kernels = SlowerKernels(*found);
  straggler.kernels.resize(std::min(straggler.kernels.size(), kMostListed));
  if (host) straggler.sites = ExtraSites(traces, suspect);
  return straggler;
}

std::string Accusation(const Straggler& straggler, const Suspect& suspect, bool ranks_missing) {
  const Tally tally = suspect.In(straggler.stage);
  const std::string step =
      straggler.stage == Stage::kOther ? "step" : fmt::format("{} step", EnumName(straggler.stage));
  std::string text = fmt::format(
      "Rank {} is the straggler{}: the others wait {} per {} for it ({} of the step), and it holds them up in {} of "
      "{}.",
      straggler.rank, ranks_missing ? " among the ranks given" : "", FormatDuration(tally.caused / tally.steps), step,
      FormatShare(Share(tally.caused, tally.span)), straggler.late_steps, FormatCount(straggler.steps, "step"));
  if (straggler.cause == Cause::kKernels || straggler.cause == Cause::kBoth) {
    text += fmt::format(" Its kernels take {} longer than theirs", FormatDuration(straggler.extra_compute));
    text += straggler.kernels.empty()
                ? "."
                : fmt::format(", {} of that in {}.", FormatDuration(straggler.kernels[0].excess()),
                              straggler.kernels[0].label);
  }
  if (straggler.cause == Cause::kHost || straggler.cause == Cause::kBoth) {
    text +=
        fmt::format(" Its GPU waits {} longer for its host than theirs do", FormatDuration(straggler.extra_host_idle));
    text += straggler.sites.empty() ? "; a capture with Python stacks would show the code."
                                    : fmt::format(", mostly in {}.", straggler.sites[0].location);
  }
  if (straggler.cause == Cause::kUnknown) text += " Neither its kernels nor its host's gaps account for that.";
  return text;
}

std::string WhyUnmatched(const Result& result) {
  Times all;
  for (const Rank& rank : result.ranks) all += rank.times;
  if (all.collective() == 0) return "the traces hold no collectives, so no rank is seen to wait for another.";
  if (all.unmatched == 0) {
    return "the ranks only send, receive and broadcast. Waiting there is a pipeline's bubble, not a straggler.";
  }
  return "no collective is in two traces. The ranks are of different groups, or recorded different steps.";
}

std::string WhyNobody(const Suspect& top, const Suspects& suspects) {
  if (top.collectives < kFewestCollectives) {
    return fmt::format("only {} could be matched; record more steps.", FormatCount(top.collectives, "collective"));
  }
  if (!HasEvidence(top)) {
    return fmt::format("only {} of the collectives that the ranks recorded side by side could be matched.",
                       FormatShare(static_cast<double>(top.paired) / static_cast<double>(top.possible)));
  }
  const auto waiting = [](const Suspect& suspect) { return Share(suspect.all.wait, suspect.all.span); };
  const Suspect& patient = std::max_element(suspects.begin(), suspects.end(), [&](auto& a, auto& b) {
                             return waiting(a.second) < waiting(b.second);
                           })->second;
  const Suspect& rival = RivalOf(top, suspects);
  if (Share(top.all.caused, top.all.span) >= kLeastShare && LeadIsInDoubt(top, rival)) {
    return fmt::format("rank {} is waited for in a few collectives, but those that could not be matched outweigh them.",
                       top.rank);
  }
  if (waiting(patient) < 2 * kLeastShare) {
    return fmt::format("the ranks are in balance. None waits for more than {} of its step time.",
                       FormatShare(waiting(patient)));
  }
  std::vector<int> late;
  for (const int peer : patient.peers) {
    if (waiting(suspects.at(peer)) < waiting(patient) / 3) late.push_back(peer);
  }
  const std::string why =
      late.size() > 1
          ? fmt::format("ranks {} are late together", JoinRuns(late))
          : fmt::format("the ranks take turns at being last (rank {} causes {} of waiting, rank {} {})", top.rank,
                        FormatDuration(top.all.caused), rival.rank, FormatDuration(rival.all.caused));
  return fmt::format("rank {} waits for {} of its step time, but no one rank is the cause: {}.", patient.rank,
                     FormatShare(waiting(patient)), why);
}

}  // namespace

void JudgeRanks(const Traces& traces, const std::vector<Team>& teams, const std::vector<Ledger>& ledgers,
                const Contrasts& contrasts, Result& result) {
  const Suspects suspects = FindSuspects(traces, teams, ledgers);
  if (suspects.empty()) {
    result.verdict = "Inconclusive: " + WhyUnmatched(result);
    return;
  }
  std::vector<const Suspect*> order;
  for (const auto& [rank, suspect] : suspects) order.push_back(&suspect);
  std::stable_sort(order.begin(), order.end(), [](auto* a, auto* b) { return a->all.caused > b->all.caused; });
  std::vector<int> also;
  for (const Suspect* suspect : order) {
    if (!StandsOut(*suspect, suspects)) continue;
    if (result.straggler) {
      also.push_back(suspect->rank);
      continue;
    }
    result.straggler = Examine(traces, *suspect, contrasts);
    result.verdict = Accusation(*result.straggler, *suspect, !result.missing_ranks.empty());
    for (StageRanks& stage : result.stages) stage.recoverable = Recoverable(*suspect, suspects, stage.stage);
  }
  if (!result.straggler) result.verdict = "Inconclusive: " + WhyNobody(*order.front(), suspects);
  if (also.empty()) return;
  std::sort(also.begin(), also.end());
  result.verdict += fmt::format(" Other groups have stragglers of their own: {} {}.",
                                also.size() > 1 ? "ranks" : "rank", JoinRuns(also));
}

}  // namespace stepscope::ranks
