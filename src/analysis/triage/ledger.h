#pragma once

#include <array>
#include <limits>
#include <map>

#include "analysis/kernels/tables.h"
#include "analysis/steps/budget.h"
#include "analysis/steps/lateness.h"

namespace stepscope::triage {

// Tracks the part of a stage's budget that no finding has claimed yet. Every saving is drawn from it, and a draw never
// takes more than is left. So no time counts in two savings, and together they never exceed the period. A rule draws
// from a copy, which replaces the original only if the rule's finding is kept. All times are per step.
class Ledger {
 public:
  static constexpr Nanos kAll = std::numeric_limits<Nanos>::max();

  // `budget` and `tables` must outlive the ledger.
  Ledger(const steps::Budget& budget, const kernels::StageTables& tables, const steps::Lateness& lateness);

  const steps::Budget& left() const { return left_; }
  Nanos Late(steps::Zone zone) const { return zones_[static_cast<std::size_t>(zone)].late(); }

  // The profiler slows the host. Its overhead is taken from late launches first, then from launch latency, and then
  // from waiting for other ranks, whose hosts it slows too.
  void DrawProfilerCost(Nanos cost);
  // Returns how much of a host time in the trace would remain without the profiler.
  Nanos WithoutProfiler(Nanos host_time) const { return Scaled(host_time, real_share_); }

  void DrawLate(steps::Zone zone, Nanos time = kAll);
  // Draws from both zones in proportion.
  void DrawLate(Nanos time);
  void DrawLaunch(Nanos time);
  void DrawTransfer(Nanos time);
  void DrawWait(Nanos time = kAll);
  // Draws from all kernels except collectives, in proportion.
  void DrawCompute(Nanos time);
  // Draws that share of what is left of the kernel.
  void DrawKernel(const kernels::KernelRow& kernel, double share);

  // Returns the kernel's part of the budget before any draw.
  Nanos PartOf(const kernels::KernelRow& kernel) const;

 private:
  const steps::Budget* budget_;
  const kernels::StageTables* tables_;
  steps::Budget left_;
  std::array<timeline::Idle, steps::kZones.size()> zones_;
  double real_share_ = 1;
  double compute_left_ = 1;
  // The share that is left of each kernel that has been drawn from.
  std::map<const kernels::KernelRow*, double> kernels_left_;
};

}  // namespace stepscope::triage
