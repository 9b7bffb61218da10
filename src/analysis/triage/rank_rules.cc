#include <fmt/core.h>

#include "analysis/triage/rules.h"

namespace stepscope::triage {
namespace {

// A straggler must cost this much in a stage other than its worst, or after the profiler's overhead is removed.
constexpr double kMinStragglerShare = 0.02;
// A shorter transfer is bound by latency. It has no compute to overlap with, so it matters only if it is a large share.
constexpr Nanos kMinBulkTransfer = 20 * kMicrosecond;
constexpr double kMinBulkShare = 0.08, kMinLatencyShare = 0.25;
// Weights that take more of a GPU's memory than this leave no room for a KV cache.
constexpr double kMaxWeightShare = 0.9;
// This family of overlap.toml hides the exchange by running a step as two half batches.
constexpr std::string_view kTwoBatchFamily = "expert_exchange";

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

// Returns what running a step as two half batches adds to it, or nothing if that is not known. Each half reads all the
// weights, so a kernel that is bound by memory takes as long for half of the batch as for all of it. The launches
// double too.
std::optional<Nanos> CostOfTwoBatches(const RuleContext& stage) {
  const steps::Budget& budget = stage.summary.budget;
  Nanos cost = budget.idle.launch;
  if (stage.summary.stage == timeline::Stage::kDecode)
    return cost + budget[catalog::Category::kGemm] + budget[catalog::Category::kMoe];
  const floors::StageFloor* floor = FloorOf(stage.rank, stage.summary.stage);
  if (floor == nullptr || !floor->tokens) return std::nullopt;
  for (const floors::Part& part : floor->parts) {
    if (!llm::IsModelWork(part.role) || llm::IsMixer(part.role)) continue;
    const std::optional<floors::Bound>& bound = part.even ? part.even : part.strict;
    if (!bound || !bound->by_bytes) return std::nullopt;
    cost += Scaled(part.own, Share(*bound->by_bytes, bound->time().value_or(0)));
  }
  return cost;
}

void AddTradeOff(RuleContext& stage, Finding finding) {
  finding.trade_off = true;
  stage.AddFindingWithoutSaving(std::move(finding));
}

// `hidden` is the transfer time that the other half's compute could hide.
void AdviseTwoBatches(RuleContext& stage, Nanos hidden, Finding finding) {
  const std::optional<Nanos> cost = CostOfTwoBatches(stage);
  finding.evidence += fmt::format(
      " Running the batch as two halves could hide {}, but each half reads all the weights{}.", FormatDuration(hidden),
      cost ? fmt::format(", which adds about {}", FormatDuration(*cost)) : ", at a cost that is not known");
  Ledger ledger = stage.ledger();
  ledger.DrawTransfer(std::max<Nanos>(0, hidden - cost.value_or(hidden)));
  if (stage.AddFinding(ledger, kMinBulkShare, finding)) return;
  finding.action += " The step may get slower, so measure it before and after.";
  AddTradeOff(stage, std::move(finding));
}

void AdviseFewerRanks(RuleContext& stage, Finding finding) {
  const auto weights = static_cast<std::int64_t>(stage.rank.floor.weights_on_half_the_ranks);
  const std::int64_t memory = stage.rank.memory_bytes;
  if (memory > 0 && Share(weights, memory) > kMaxWeightShare) {
    stage.Reject("The engine has no option to overlap them, and the model would not fit on half as many ranks.");
    stage.AddNote({"fewer_ranks_do_not_fit",
                   fmt::format("{}, and fewer ranks are not an option: on half as many, the weights alone would take "
                               "{} of each GPU's {}.",
                               finding.title, FormatBytes(weights), FormatBytes(memory))});
  } else if (stage.SetRemedy(engines::RemedyKind::kFewerRanks, finding)) {
    AddTradeOff(stage, std::move(finding));
  }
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
  const double min_share = bulk ? kMinBulkShare : kMinLatencyShare;
  if (const double share = Share(stage.Saving(ledger), stage.period()); share < min_share) {
    return stage.Reject(fmt::format("Compute could hide transfers of {} of the period, and the threshold is {}.",
                                    FormatShare(share), FormatShare(min_share)));
  }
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
  using enum catalog::Advice::Kind;
  const bool two_batches = largest->family == kTwoBatchFamily;
  // Where the engine is not known, the advice says which engines have the option.
  if (largest->advice.kind != kOwn && (!two_batches || largest->advice.kind != kLibrary))
    return AdviseFewerRanks(stage, std::move(finding));
  finding.action =
      fmt::format("{}. {}",
                  two_batches ? "Try two-batch overlap, which sends one half of the batch while the other computes"
                              : largest->title,
                  largest->advice.text);
  finding.change = largest->advice.change;
  if (two_batches) return AdviseTwoBatches(stage, stage.Saving(ledger), std::move(finding));
  stage.AddFinding(ledger, min_share, std::move(finding));
}

}  // namespace stepscope::triage
