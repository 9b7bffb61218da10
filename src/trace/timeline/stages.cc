#include "trace/timeline/stages.h"

#include <algorithm>

namespace stepscope::timeline {

std::vector<StageSteps> StepsByStage(const Timeline& timeline) {
  std::vector<StageSteps> stages;
  for (const Stage stage : {Stage::kPrefill, Stage::kMixed, Stage::kDecode, Stage::kOther}) {
    StageSteps own{stage};
    for (Row row = 0; row < timeline.steps.size(); ++row) {
      if (timeline.steps[row].load.stage == stage) own.steps.push_back(row);
    }
    if (!own.steps.empty()) stages.push_back(std::move(own));
  }
  return stages;
}

CategoryTimes TimeByCategory(const Timeline& timeline, const std::vector<Row>& events) {
  CategoryTimes times{};
  for (const Row row : events) {
    times[static_cast<std::size_t>(timeline.KernelOf(row).category)] += timeline.trace->gpu[row].duration;
  }
  return times;
}

std::pair<Nanos, Nanos> Extent(const model::Trace& trace) {
  Nanos start = INT64_MAX;
  Nanos end = INT64_MIN;
  const auto add = [&](const auto& spans) {
    if (!spans.empty()) start = std::min(start, spans.front().start);
    for (const model::Span& span : spans) end = std::max(end, span.end());
  };
  add(trace.gpu);
  add(trace.calls);
  for (const model::Thread& thread : trace.threads) {
    add(thread.frames);
    add(thread.operators);
    add(thread.annotations);
  }
  return start <= end ? std::pair(start, end) : std::pair<Nanos, Nanos>(0, 0);
}

}  // namespace stepscope::timeline
