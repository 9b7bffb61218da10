#pragma once

#include <array>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

struct StageSteps {
  Stage stage = Stage::kOther;
  std::vector<Row> steps;
};

// Returns the stages that occur, in the order prefill, mixed, decode, other.
std::vector<StageSteps> StepsByStage(const Timeline& timeline);

// Own time, indexed by catalog::Category.
using CategoryTimes = std::array<Nanos, catalog::kCategoryCount>;
CategoryTimes TimeByCategory(const Timeline& timeline, const std::vector<Row>& events);

// Returns the earliest start in the trace. It reads only the first span of each list, so it is cheaper than Extent().
Nanos Origin(const model::Trace& trace);
// Returns the earliest start and the latest end in the trace.
std::pair<Nanos, Nanos> Extent(const model::Trace& trace);

}  // namespace stepscope::timeline
