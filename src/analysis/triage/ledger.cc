#include "analysis/triage/ledger.h"

#include <algorithm>

namespace stepscope::triage {
namespace {

// Subtracts as much of `time` as the pool has, and returns that amount.
Nanos Subtract(Nanos& pool, Nanos time) {
  const Nanos taken = std::clamp<Nanos>(time, 0, std::max<Nanos>(0, pool));
  pool -= taken;
  return taken;
}

// Subtracts from the host's part and the synchronisation's part in proportion.
timeline::Idle SubtractLate(timeline::Idle& pool, Nanos time) {
  const Nanos wanted = std::min(time, pool.late());
  const Nanos sync = Subtract(pool.sync, Scaled(wanted, Share(pool.sync, pool.late())));
  return {.host = Subtract(pool.host, wanted - sync), .sync = sync};
}

}  // namespace

Ledger::Ledger(const steps::Budget& budget, const kernels::StageTables& tables, const steps::Lateness& lateness)
    : budget_(&budget), tables_(&tables), left_(budget), zones_{lateness.zones[0].idle, lateness.zones[1].idle} {}

void Ledger::DrawProfilerCost(Nanos cost) {
  const Nanos late = left_.idle.late();
  const Nanos taken = SubtractLate(left_.idle, cost).late();
  if (cost > 0) real_share_ = Share(late - taken, late);
  for (timeline::Idle& zone : zones_) zone = {WithoutProfiler(zone.host), WithoutProfiler(zone.sync)};
  DrawWait(cost - taken - Subtract(left_.idle.launch, cost - taken));
}

void Ledger::DrawLate(steps::Zone zone, Nanos time) {
  const timeline::Idle taken = SubtractLate(zones_[static_cast<std::size_t>(zone)], time);
  Subtract(left_.idle.host, taken.host);
  Subtract(left_.idle.sync, taken.sync);
}

void Ledger::DrawLate(Nanos time) {
  using enum steps::Zone;
  const Nanos all = Late(kForward) + Late(kBetween), wanted = std::min(time, all);
  const Nanos in_forward = Scaled(wanted, Share(Late(kForward), all));
  DrawLate(kForward, in_forward);
  DrawLate(kBetween, wanted - in_forward);
}

void Ledger::DrawLaunch(Nanos time) { Subtract(left_.idle.launch, time); }
void Ledger::DrawTransfer(Nanos time) { Subtract(left_.transfer, time); }
void Ledger::DrawWait(Nanos time) { Subtract(left_.wait, time); }

void Ledger::DrawCompute(Nanos time) {
  const double share = std::clamp(Share(time, left_.compute()), 0.0, 1.0);
  for (const auto& [category, name] : kNamesOf<catalog::Category>) {
    if (category != catalog::Category::kCommunication) Subtract(left_[category], Scaled(left_[category], share));
  }
  compute_left_ *= 1 - share;
}

void Ledger::DrawKernel(const kernels::KernelRow& kernel, double share) {
  double& kernel_left = kernels_left_.try_emplace(&kernel, 1).first->second;
  const double taken = kernel_left * std::clamp(share, 0.0, 1.0);
  kernel_left -= taken;
  Subtract(left_[kernel.category], Scaled(PartOf(kernel), taken * compute_left_));
}

Nanos Ledger::PartOf(const kernels::KernelRow& kernel) const {
  const bool communicates = kernel.category == catalog::Category::kCommunication;
  const Nanos part = (*budget_)[kernel.category] + (communicates ? budget_->transfer + budget_->wait : 0);
  return Scaled(part, Share(kernel.own, tables_->categories[static_cast<std::size_t>(kernel.category)]));
}

}  // namespace stepscope::triage
