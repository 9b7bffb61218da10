#include <fmt/core.h>

#include "analysis/triage/rules.h"

namespace stepscope::triage {
namespace {

// In a stage other than the one that showed it up, or once the profiler's cost is taken out.
constexpr double kLeastStragglerShare = 0.02;
// A shorter transfer is bound by latency. It has nothing to hide behind, and matters only where it is a large part.
constexpr Nanos kShortestBulkTransfer = 20 * kMicrosecond;
constexpr double kLeastBulkShare = 0.08, kLeastLatencyShare = 0.25;

std::string StragglerAction(const StageCase& stage, const ranks::Straggler& straggler) {
  using enum ranks::Cause;
  if (stage.rank.digest.on_host) {
    return fmt::format("Check which cores rank {}'s threads are bound to, and what else runs on them.", straggler.rank);
  }
  const std::string gpu =
      "If all its kernels are slower, check that GPU's clocks, power cap and other tenants; if only experts or "
      "attention are, balance the load between ranks.";
  const std::string affinity = fmt::format("Check rank {}'s CPU affinity and what shares its cores", straggler.rank);
  const std::string host =
      !straggler.culprit.empty() ? fmt::format("{}, and why {} takes longer there.", affinity, straggler.culprit)
      : stage.rank.idle.has_stacks
          ? affinity + "."
          : fmt::format("{}. Python stacks would show the code. {}", affinity, HowToGetStacks(stage.rank));
  if (straggler.cause == kUnknown)
    return fmt::format("Compare it with the others: stepscope explain --rank {}.", straggler.rank);
  return straggler.cause == kKernels ? gpu : straggler.cause == kHost ? host : gpu + " " + host;
}

}  // namespace

void FindStraggler(StageCase& stage) {
  const std::optional<ranks::Result>& result = stage.run().ranks;
  const ranks::StageRanks* ranks = result ? FindStage(result->stages, stage.summary.stage) : nullptr;
  if (ranks == nullptr || !result->straggler) return;
  const ranks::Straggler& straggler = *result->straggler;
  const bool of_host = straggler.cause == ranks::Cause::kHost;
  Ledger ledger = stage.ledger();
  const Nanos saving = of_host ? ledger.WithoutProfiler(ranks->recoverable) : ranks->recoverable;
  if (straggler.rank == stage.identity.rank) {
    const Nanos compute = std::max<Nanos>(0, straggler.extra_compute),
                host = std::max<Nanos>(0, straggler.extra_host_idle);
    const Nanos in_kernels = Scaled(saving, Share(compute, compute + host));
    ledger.DrawCompute(in_kernels);
    ledger.DrawLate(saving - in_kernels);
  } else {
    // A rank whose own host is late waits less than it would gain.
    ledger.DrawWait(saving);
  }
  const bool judged_already = straggler.stage == stage.summary.stage && !stage.summary.unprofiled;
  stage.Offer(ledger, judged_already ? 0 : kLeastStragglerShare,
              {.kind = Kind::kStraggler,
               .title = fmt::format("Rank {} holds up the others in {}", straggler.rank, stage.Unit()),
               .evidence = result->verdict,
               .action = StragglerAction(stage, straggler),
               .rows = {std::to_string(straggler.rank)},
               .subject = std::to_string(straggler.rank),
               .of_host_time = of_host});
}

void FindCostlyCollectives(StageCase& stage) {
  const steps::Budget& budget = stage.summary.budget;
  const kernels::OverlapRow* largest = nullptr;
  for (const kernels::OverlapRow& row : stage.tables.overlap) {
    if (row.category == catalog::Category::kCommunication && (largest == nullptr || row.exclusive > largest->exclusive))
      largest = &row;
  }
  if (largest == nullptr || budget.transfer == 0) return;
  const kernels::KernelRow& kernel = *stage.KernelNamed(largest->kernel);
  const bool bulk = Scaled(kernel.own / kernel.launches, Share(budget.transfer, budget.transfer + budget.wait)) >=
                    kShortestBulkTransfer;
  // Waiting is a straggler's doing, and no more can be hidden than there is compute to hide it behind.
  Ledger ledger = stage.ledger();
  ledger.DrawTransfer(budget.compute());
  Finding finding{
      .kind = Kind::kCommunication,
      .title = fmt::format("Collectives run alone for {} of {}",
                           FormatShare(Share(budget.transfer, stage.summary.period)), stage.Unit()),
      .evidence = fmt::format(
          "Their transfer takes {}. Another {} is waiting for other ranks, which a faster link would not shorten. The "
          "largest is {}.{}",
          FormatDuration(budget.transfer), FormatDuration(budget.wait), largest->label,
          stage.run().missing_ranks.empty() ? "" : " Ranks are missing, so the transfer is an upper bound."),
      .kernels = {largest->kernel},
      .subject = largest->family + "."};
  if (largest->advice.kind == catalog::Advice::Kind::kOwn) {
    finding.action = fmt::format("{}. {}", largest->title, largest->advice.text);
    finding.change = largest->advice.change;
  } else {
    stage.Prescribe(engines::RemedyKind::kFewerRanks, finding);
  }
  stage.Offer(ledger, bulk ? kLeastBulkShare : kLeastLatencyShare, std::move(finding));
}

}  // namespace stepscope::triage
