#pragma once

#include <array>
#include <limits>
#include <map>

#include "analysis/kernels/tables.h"
#include "analysis/steps/budget.h"
#include "analysis/steps/lateness.h"

namespace stepscope::triage {

// What is left of a stage's budget. Every saving is drawn from it and no draw takes more than is left, so no time is
// in two savings and together they never exceed the period. A rule draws from a copy, which counts only if its finding
// is kept. Times are for one step.
class Ledger {
 public:
  static constexpr Nanos kAll = std::numeric_limits<Nanos>::max();

  // It refers to `budget` and `tables`.
  Ledger(const steps::Budget& budget, const kernels::StageTables& tables, const steps::Lateness& lateness);

  const steps::Budget& left() const { return left_; }
  Nanos Late(steps::Zone zone) const { return zones_[static_cast<std::size_t>(zone)].late(); }

  // The profiler slows the host: that shows as late launches, then as slow ones, then as waiting for other ranks'
  // hosts.
  void DrawProfilerCost(Nanos cost);
  // Of host time that the trace shows, what is there without the profiler.
  Nanos WithoutProfiler(Nanos host_time) const { return Scaled(host_time, real_share_); }

  void DrawLate(steps::Zone zone, Nanos time = kAll);
  // From both zones, in proportion.
  void DrawLate(Nanos time);
  void DrawLaunch(Nanos time);
  void DrawTransfer(Nanos time);
  // Returns what it could not draw.
  Nanos DrawWait(Nanos time = kAll);
  // From all kernels but the collectives, in proportion.
  void DrawCompute(Nanos time);
  // That share of what is left of the kernel.
  void DrawKernel(const kernels::KernelRow& kernel, double share);

  // The kernel's part of the budget, before any draw.
  Nanos PartOf(const kernels::KernelRow& kernel) const;

 private:
  const steps::Budget* budget_;
  const kernels::StageTables* tables_;
  steps::Budget left_;
  std::array<timeline::Idle, steps::kZones.size()> zones_;
  double real_share_ = 1;
  double compute_left_ = 1;
  std::map<const kernels::KernelRow*, double> kernels_left_;  // Shares. All is left of one that is not listed.
};

}  // namespace stepscope::triage
