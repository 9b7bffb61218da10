#include "trace/timeline/stages.h"

#include <algorithm>

namespace stepscope::timeline {
namespace {

template <typename Visit>
void ForEachList(const model::Trace& trace, Visit visit) {
  visit(trace.gpu);
  visit(trace.calls);
  for (const model::Thread& thread : trace.threads) {
    visit(thread.frames);
    visit(thread.operators);
    visit(thread.annotations);
  }
}

}  // namespace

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
    times[static_cast<std::size_t>(timeline.KernelOf(row).category)] += timeline.OwnTime(row);
  }
  return times;
}

Nanos Origin(const model::Trace& trace) {
  Nanos start = INT64_MAX;
  ForEachList(trace, [&](const auto& spans) {
    if (!spans.empty()) start = std::min(start, spans.front().start);
  });
  return start == INT64_MAX ? 0 : start;
}

std::pair<Nanos, Nanos> Extent(const model::Trace& trace) {
  const Nanos start = Origin(trace);
  Nanos end = start;
  ForEachList(trace, [&](const auto& spans) {
    for (const model::Span& span : spans) end = std::max(end, span.end());
  });
  return {start, end};
}

}  // namespace stepscope::timeline
