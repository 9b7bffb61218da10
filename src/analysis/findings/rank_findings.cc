#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/findings.h"

namespace stepscope::findings {
namespace {

constexpr double kLeastTransferShare = 0.08;

const ranks::StageRanks* RanksOfStage(const StageFindings& stage) {
  return stage.run().ranks ? FindStage(stage.run().ranks->stages, stage.summary.stage) : nullptr;
}

std::string StragglerAction(const ranks::Straggler& straggler) {
  const std::string host = straggler.sites.empty() ? "its host thread" : straggler.sites.front().location;
  switch (straggler.cause) {
    case ranks::Cause::kKernels:
      return "If all its kernels are slower, check that GPU's clocks, power cap and other tenants; if only experts or "
             "attention are, balance the load between ranks.";
    case ranks::Cause::kHost:
      return fmt::format("Speed up {} on that rank, and check its CPU affinity and what shares its cores.", host);
    case ranks::Cause::kBoth:
      return fmt::format("Check that GPU's clocks and load, and speed up {} on that rank.", host);
    case ranks::Cause::kUnknown:
      break;
  }
  return fmt::format("Compare it with the others: stepscope explain --rank {}.", straggler.rank);
}

}  // namespace

Nanos AddStragglerFinding(StageFindings& stage) {
  const ranks::StageRanks* ranks = RanksOfStage(stage);
  if (ranks == nullptr || !stage.run().ranks->straggler) return 0;
  const ranks::Straggler& straggler = *stage.run().ranks->straggler;
  const auto said = [](const Finding& finding) { return finding.kind == "straggler"; };
  if (straggler.stage != stage.summary.stage ||
      std::any_of(stage.run().findings.begin(), stage.run().findings.end(), said))
    return 0;
  stage.Add({.kind = "straggler",
             .title = fmt::format("Rank {} holds up the others in {}", straggler.rank, stage.Unit()),
             .evidence = stage.run().ranks->verdict,
             .action = StragglerAction(straggler),
             .saving = ranks->recoverable});
  return straggler.rank == stage.identity.rank ? std::clamp<Nanos>(straggler.extra_host_idle, 0, ranks->recoverable)
                                               : 0;
}

void AddCommunicationFinding(StageFindings& stage) {
  const ranks::StageRanks* ranks = RanksOfStage(stage);
  if (ranks == nullptr || ranks->collectives.empty()) return;
  const auto own =
      std::find_if(ranks->ranks.begin(), ranks->ranks.end(), [&](auto& r) { return r.rank == stage.identity.rank; });
  if (own == ranks->ranks.end()) return;

  Nanos exclusive = 0;
  Nanos total = 0;
  const kernels::OverlapRow* largest = nullptr;
  for (const kernels::OverlapRow& row : stage.tables.overlap) {
    if (row.category != catalog::Category::kCommunication) continue;
    exclusive += row.exclusive;
    total += row.exclusive + row.hidden;
    if (largest == nullptr || row.exclusive > largest->exclusive) largest = &row;
  }
  // Waiting is the straggler's doing, and no more can be hidden than there is compute to hide it behind.
  const auto exposed = static_cast<Nanos>(static_cast<double>(own->times.transfer) * Share(exclusive, total));
  const Nanos saving = std::min(exposed, own->compute);
  if (largest == nullptr || !stage.IsWorth(saving, kLeastTransferShare)) return;
  stage.Add(
      {.kind = "communication",
       .title =
           fmt::format("Collectives run alone for {} of {}", FormatShare(Share(exposed, stage.period())), stage.Unit()),
       .evidence = fmt::format(
           "Of {} in collectives, {} is transfer and {} is waiting for other ranks, which a "
           "faster link would not shorten. The largest is {}.{}",
           FormatDuration(own->times.collective()), FormatDuration(own->times.transfer),
           FormatDuration(own->times.wait), largest->label,
           stage.run().missing_ranks.empty() ? "" : " Ranks are missing, so the transfer is an upper bound."),
       .action = largest->advice.empty()
                     ? "Try fewer tensor-parallel ranks with more replicas, or overlap the collectives with compute."
                     : fmt::format("{}. {}", largest->title, largest->advice),
       .saving = saving,
       .kernels = {largest->kernel},
       .subject = largest->family + "."});
}

}  // namespace stepscope::findings
