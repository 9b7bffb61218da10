#include "trace/timeline/host_work.h"

#include <algorithm>

#include "base/core/pattern.h"
#include "knowledge/engines/frame_rules.h"
#include "trace/model/intervals.h"
#include "trace/timeline/named_spans.h"
#include "trace/timeline/phases.h"

namespace stepscope::timeline {

// A trace with steps but no GPU events or launches is CPU inference. The main thread's outermost operators then stand
// for kernels, and the collective ranges of any thread stand for communication kernels.
void FindHostWork(Timeline& timeline, const catalog::Catalog& catalog) {
  const model::Trace& trace = *timeline.trace;
  if (!trace.gpu.empty() || !timeline.lost_launches.empty() || !timeline.has_steps()) return;
  const Row main = MainThread(timeline);
  if (main == kNoRow || !UnreadDevice(trace).empty()) return;
  const Pattern& collective = engines::Frames().host_collectives;
  model::PerName<Row> rows;
  const auto row_of = [&](model::NameId id, bool communicates) {
    return rows.Get(id, [&] {
      const std::string_view name = trace[id];
      if (communicates ? !collective.FoundIn(name) : KindOfOperator(name) != FrameKind::kOperator) return kNoRow;
      const catalog::Category category =
          communicates ? catalog::Category::kCommunication : catalog.Classify({name, name, name});
      timeline.kernels.push_back({name, std::string(name), category});
      return static_cast<Row>(timeline.kernels.size() - 1);
    });
  };
  std::vector<HostWork>& work = timeline.host_work;
  for (const model::Thread& thread : trace.threads) {
    for (const model::Span& span : thread.annotations) {
      if (const Row row = row_of(span.name, true); row != kNoRow) work.push_back({span.start, span.end(), row});
    }
  }
  // If other threads run the collectives, the main thread's collective operators only hand the work over.
  const bool threads_communicate = !work.empty();
  Nanos until = INT64_MIN;
  for (const model::Operator& op : trace.threads[main].operators) {
    const Row row = op.start < until ? kNoRow : row_of(op.name, false);
    if (row == kNoRow) continue;
    until = op.end();
    if (threads_communicate && timeline.kernels[row].category == catalog::Category::kCommunication) continue;
    work.push_back({op.start, op.end(), row});
  }
  std::ranges::stable_sort(work, {}, &HostWork::start);
  for (Step& step : timeline.steps) {
    model::Coverage busy;
    for (const HostWork& own : HostWorkOf(timeline, step)) {
      busy.Add(std::max(own.start, step.start), std::min(own.end, step.end));
    }
    step.busy = busy.total();
  }
}

std::span<const HostWork> HostWorkOf(const Timeline& timeline, const Step& step) {
  const auto first_from = [&](Nanos time) {
    return std::ranges::lower_bound(timeline.host_work, time, {}, &HostWork::start);
  };
  return {first_from(step.period_start), first_from(step.end)};
}

std::string_view UnreadDevice(const model::Trace& trace) {
  static const Pattern kAscend("^(aclnn[A-Z]|npu::)|^Enqueue@");
  return FindName(trace, kAscend).empty() ? "" : "Ascend";
}

}  // namespace stepscope::timeline
