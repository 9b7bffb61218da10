#pragma once

#include <vector>

#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {

// The name is a kernel category, or one of transfer, wait, host, sync, launch and unrecorded.
using BudgetPart = NamedTime;

// A budget divides a stage's period so that each nanosecond is in one part. If streams overlap, the time goes to matrix
// work first, then to other kernels, then to collectives. On a CPU, operators take the place of kernels, and
// `idle.host` is the time between them.
struct Budget {
  timeline::CategoryTimes categories{};
  Nanos transfer = 0, wait = 0;  // Moved here from the category `communication` if other ranks' traces allow it.
  timeline::Idle idle;
  llm::RoleTimes gemms;  // The category `gemm` by role. Findings' savings are never subtracted from it.

  Nanos& operator[](catalog::Category category) { return categories[static_cast<std::size_t>(category)]; }
  Nanos operator[](catalog::Category category) const { return categories[static_cast<std::size_t>(category)]; }
  Nanos total() const;
  Nanos busy() const { return total() - idle.total(); }
  Nanos compute() const { return busy() - transfer - wait - (*this)[catalog::Category::kCommunication]; }
  // Returns all parts, in a fixed order.
  std::vector<BudgetPart> AllParts() const;
  // Returns the parts that are not 0, largest first.
  std::vector<BudgetPart> Parts() const;
};

// Returns the sum of the categories that are matrix work.
Nanos MatrixTime(const timeline::CategoryTimes& times);

// Returns the mean budget of the typical steps, scaled so that its total is the stage's period.
Budget MakeBudget(const timeline::Timeline& timeline, const timeline::StagePeriod& stage);

}  // namespace stepscope::steps
