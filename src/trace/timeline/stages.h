#pragma once

#include <array>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

struct StageSteps {
  Stage stage = Stage::kOther;
  std::vector<Row> steps;
};

// The stages that occur, in the order prefill, mixed, decode, other.
std::vector<StageSteps> StepsByStage(const Timeline& timeline);

// Own time, indexed by catalog::Category.
using CategoryTimes = std::array<Nanos, catalog::kCategoryCount>;
CategoryTimes TimeByCategory(const Timeline& timeline, const std::vector<Row>& events);

// The first start of anything in the trace. Unlike Extent, it reads only the first of each list.
Nanos Origin(const model::Trace& trace);
// From the first start to the last end of anything in the trace.
std::pair<Nanos, Nanos> Extent(const model::Trace& trace);

}  // namespace stepscope::timeline
