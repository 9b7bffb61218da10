#include <fmt/core.h>

#include "analysis/triage/rules.h"

namespace stepscope::triage {
namespace {

// A straggler must cost this much in a stage other than its worst, or after the profiler's overhead is removed.
constexpr double kMinStragglerShare = 0.02;
// A shorter transfer is bound by latency. It has no compute to overlap with, so it matters only if it is a large share.
constexpr Nanos kMinBulkTransfer = 20 * kMicrosecond;
constexpr double kMinBulkShare = 0.08, kMinLatencyShare = 0.25;

std::string StragglerAction(const RuleContext& stage, const ranks::Straggler& straggler) {
  using enum ranks::Cause;
  if (stage.rank.digest.on_host) {
    return fmt::format("Check which cores rank {}'s threads are bound to, and what else runs on them.", straggler.rank);
  }
  const std::string gpu =
      "If all of its kernels are slower, check that GPU's clocks and power cap, and whether another process uses it. "
      "If only the experts or attention are slower, balance the load between the ranks.";
  const std::string affinity =
      fmt::format("Check rank {}'s CPU affinity and what else runs on its cores", straggler.rank);
  const std::string host =
      !straggler.culprit.empty() ? fmt::format("{}, and why {} takes longer there.", affinity, straggler.culprit)
      : stage.rank.idle.has_stacks
          ? affinity + "."
          : fmt::format("{}. Python stacks would show the code. {}", affinity, HowToGetStacks(stage.rank));
  if (straggler.cause == kUnknown)
    return fmt::format("Compare it with the other ranks, using stepscope explain --rank {}.", straggler.rank);
  return straggler.cause == kKernels ? gpu : straggler.cause == kHost ? host : gpu + " " + host;
}

}  // namespace

void FindStraggler(RuleContext& stage) {
  const std::optional<ranks::Result>& result = stage.compared_ranks;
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
    // This rank may wait for less than the saving, if its own host is late too.
    ledger.DrawWait(saving);
  }
  const bool passed_threshold = straggler.stage == stage.summary.stage && !stage.summary.unprofiled;
  stage.AddFinding(ledger, passed_threshold ? 0 : kMinStragglerShare,
                   {.kind = Kind::kStraggler,
                    .title = fmt::format("Rank {} holds up the others in {}", straggler.rank, stage.StepName()),
                    .evidence = result->verdict,
                    .action = StragglerAction(stage, straggler),
                    .rows = {std::to_string(straggler.rank)},
                    .subject = std::to_string(straggler.rank),
                    .of_host_time = of_host});
}

void FindCostlyCollectives(RuleContext& stage) {
  const steps::Budget& budget = stage.summary.budget;
  const kernels::OverlapRow* largest = nullptr;
  for (const kernels::OverlapRow& row : stage.tables.overlap) {
    if (row.category == catalog::Category::kCommunication && (largest == nullptr || row.exclusive > largest->exclusive))
      largest = &row;
  }
  if (largest == nullptr || budget.transfer == 0) return;
  const kernels::KernelRow& kernel = stage.KernelNamed(largest->kernel);
  const bool bulk =
      Scaled(kernel.own / kernel.launches, Share(budget.transfer, budget.transfer + budget.wait)) >= kMinBulkTransfer;
  // Waiting is caused by a straggler, so only the transfer counts, and only as much as there is compute to overlap it
  // with.
  Ledger ledger = stage.ledger();
  ledger.DrawTransfer(budget.compute());
  Finding finding{
      .kind = Kind::kCommunication,
      .title = fmt::format("Collectives that overlap no compute take {} of {}",
                           FormatShare(Share(budget.transfer, stage.summary.period)), stage.StepName()),
      .evidence = fmt::format(
          "Moving data takes {}. Another {} is spent waiting for other ranks, which a faster link would not shorten. "
          "The largest collective is {}.{}",
          FormatDuration(budget.transfer), FormatDuration(budget.wait), largest->label,
          stage.server.missing_ranks.empty() ? "" : " Some ranks are missing, so the transfer time is an upper bound."),
      .kernels = {largest->kernel},
      .subject = largest->family + "."};
  if (largest->advice.kind == catalog::Advice::Kind::kOwn) {
    finding.action = fmt::format("{}. {}", largest->title, largest->advice.text);
    finding.change = largest->advice.change;
  } else {
    stage.SetRemedy(engines::RemedyKind::kFewerRanks, finding);
  }
  stage.AddFinding(ledger, bulk ? kMinBulkShare : kMinLatencyShare, std::move(finding));
}

}  // namespace stepscope::triage
