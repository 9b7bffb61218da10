#pragma once

#include <string_view>
#include <vector>

#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {

// The name is a kernel category, or one of transfer, wait, host, sync, launch and unrecorded.
using BudgetPart = NamedTime;

// A stage's period, with each nanosecond in one part. Where streams overlap, the time is that of matrix work, else of
// other kernels, else of a collective. On a CPU, operators stand for kernels, and `idle.host` is the time between them.
struct Budget {
  timeline::CategoryTimes categories{};
  Nanos transfer = 0, wait = 0;  // Taken out of the category `communication`, as far as other ranks' traces tell.
  timeline::Idle idle;
  llm::RoleTimes gemms;  // The category `gemm` by role, before any draw.

  Nanos& operator[](catalog::Category category) { return categories[static_cast<std::size_t>(category)]; }
  Nanos operator[](catalog::Category category) const { return categories[static_cast<std::size_t>(category)]; }
  Nanos total() const;
  Nanos busy() const { return total() - idle.total(); }
  Nanos compute() const { return busy() - transfer - wait - (*this)[catalog::Category::kCommunication]; }
  // All, in a fixed order.
  std::vector<BudgetPart> AllParts() const;
  // Those that are not 0, largest first.
  std::vector<BudgetPart> Parts() const;
};

// Of the categories that are matrix work.
Nanos MatrixTime(const timeline::CategoryTimes& times);

// The mean of the typical steps, scaled so that its total is the period.
Budget MakeBudget(const timeline::Timeline& timeline, const timeline::StagePeriod& stage);

}  // namespace stepscope::steps
