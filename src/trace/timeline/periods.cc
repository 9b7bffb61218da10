#include "trace/timeline/periods.h"

#include <algorithm>

#include "base/core/parallel.h"
#include "base/core/statistics.h"
#include "trace/timeline/gaps.h"
#include "trace/timeline/named_spans.h"

namespace stepscope::timeline {
namespace {

// Work that may run ahead of a step: up to a twentieth of its busy time.
constexpr int kPartThatMaySlipAhead = 20;
// Where nothing tells whether the engine had a request, a lead counts up to one part in this many of the step.
constexpr int kPartOfShortLead = 4;
// More add nothing to a mean, and cost a pass over their events.
constexpr std::size_t kMostTypicalSteps = 200;

// A few copies and index kernels, often on another stream, run while earlier work still does, recorded or not.
Nanos StartOf(const Timeline& timeline, Row number, Nanos earlier_end) {
  const Step& step = timeline.steps[number];
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  Row under_way = step.events.front();
  for (Nanos done = 0; const Row row : step.events) {
    if (done * kPartThatMaySlipAhead > step.busy) break;
    under_way = row;
    done += timeline.OwnTime(row);
  }
  Nanos free = earlier_end;
  for (Row row = step.events.front(); row < under_way && number == 0; ++row) {
    if (timeline.work[row].step == kNoRow) free = std::max(free, gpu[row].end());
  }
  for (const Gap& gap : GapsIn(timeline, step.start, gpu[under_way].start)) {
    if (timeline.IdleOf(gap).unrecorded > 0) free = std::max(free, timeline.EndOf(gap));
  }
  const Row first =
      *std::ranges::find_if(step.events, [&](Row row) { return row == under_way || gpu[row].end() > free; });
  return std::min(std::max(gpu[first].start, free), gpu[under_way].start);
}

Nanos TailOf(const Timeline& timeline, const Step& step) {
  const auto last = std::find_if(step.events.rbegin(), step.events.rend(), [&](Row event) {
    return timeline.KernelOf(event).category == catalog::Category::kCommunication;
  });
  return last == step.events.rend() ? -1 : step.end - timeline.trace->gpu[*last].end();
}

// Ranks leave a collective together, but each samples at its own pace. So where two like steps follow one another,
// the time from one's last collective to the other's is the period that all ranks have.
Nanos PeriodInLockstep(const Timeline& timeline, Row number) {
  const Step& step = timeline.steps[number];
  if (number == 0) return step.period();
  const Step& before = timeline.steps[number - 1];
  const bool alike = step.from == before.end && step.load.stage == before.load.stage && step.tail >= 0 &&
                     before.tail >= 0 && step.tail < step.period();
  return step.period() + (alike ? before.tail - step.tail : 0);
}

// For each step, whether requests that were admitted before it are decoded after it.
std::vector<bool> HaveRunningRequests(const std::vector<Step>& steps) {
  std::vector<bool> running(steps.size());
  std::int64_t requests = 0;
  for (std::size_t i = steps.size(); i-- > 0;) {
    const engines::Load& load = steps[i].load;
    if (load.stage == Stage::kPrefill) {
      requests = load.batch ? requests - *load.batch : 0;
    } else {
      requests = load.stage == Stage::kDecode ? load.batch.value_or(1) : load.stage == Stage::kMixed ? 1 : 0;
    }
    running[i] = requests > 0;
  }
  return running;
}

class LeadJudge {
 public:
  explicit LeadJudge(const Timeline& timeline)
      : timeline_(timeline),
        traits_((timeline.engine != nullptr ? *timeline.engine : engines::UnknownEngine()).trace),
        idling_(SpansMatching(*timeline.trace, traits_.idles)),
        holding_(SpansMatching(*timeline.trace, traits_.holds_requests)),
        left_out_(LeftOutSteps(*timeline.trace)),
        running_(HaveRunningRequests(timeline.steps)) {}

  Lead Judge(Row number, Nanos earlier_end) const {
    const Step& step = timeline_.steps[number];
    const Nanos lead = step.start - earlier_end;
    const Nanos since = timeline_.steps[number - 1].host_end;
    if (idling_.Within(since, step.host_start) + left_out_.Within(since, step.host_start) > 0) return Lead::kWait;
    const bool decodes = step.load.stage == Stage::kDecode || step.load.stage == Stage::kMixed;
    // The profiler's own steps follow one another by definition.
    if (decodes || step.replay == Replay::kWhole || timeline_.step_source == StepSource::kProfilerSteps) {
      return Lead::kWork;
    }
    if (step.host_start + timeline_.clock_skew <= earlier_end) return Lead::kWork;
    if (2 * holding_.Within(since, step.host_start) > lead) return Lead::kWork;
    if ((running_[number] || step.load.stage == Stage::kOther) && lead <= step.span()) return Lead::kWork;
    return lead * kPartOfShortLead <= step.span() ? Lead::kShort : Lead::kWait;
  }

 private:
  const Timeline& timeline_;
  const engines::TraceTraits& traits_;
  const WindowSet idling_, holding_, left_out_;
  const std::vector<bool> running_;
};

}  // namespace

std::span<const Gap> GapsIn(const Timeline& timeline, Nanos from, Nanos to) {
  const auto first =
      std::ranges::partition_point(timeline.gaps, [&](const Gap& gap) { return timeline.StartOf(gap) < from; });
  return {first,
          std::partition_point(first, timeline.gaps.end(), [&](const Gap& gap) { return timeline.EndOf(gap) <= to; })};
}

Idle IdleIn(const Timeline& timeline, Nanos from, Nanos to) {
  Idle idle;
  for (const Gap& gap : GapsIn(timeline, from, to)) idle += timeline.IdleOf(gap);
  return idle;
}

void MeasurePeriods(Timeline& timeline) {
  std::vector<Step>& steps = timeline.steps;
  std::vector<Nanos> earlier_ends(steps.size(), INT64_MIN);
  for (std::size_t i = 1; i < steps.size(); ++i) earlier_ends[i] = std::max(earlier_ends[i - 1], steps[i - 1].end);
  const LeadJudge judge(timeline);
  ForEachInParallel(timeline.threads, steps.size(), [&](std::size_t i) {
    const auto number = static_cast<Row>(i);
    Step& step = steps[number];
    if (!step.events.empty()) step.start = StartOf(timeline, number, earlier_ends[i]);
    if (number > 0) step.lead = judge.Judge(number, earlier_ends[i]);
    const bool follows = (step.lead == Lead::kShort || step.lead == Lead::kWork) && earlier_ends[i] < step.end;
    step.from = follows ? earlier_ends[i] : step.start;
    step.tail = TailOf(timeline, step);
    step.idle = IdleIn(timeline, step.start, step.end);
    step.idle_before = IdleIn(timeline, number > 0 ? earlier_ends[i] : step.start - 1, step.start);
  });
}

StagePeriod PeriodOf(const Timeline& timeline, const std::vector<Row>& steps) {
  const auto doubt = [&](Row row) { return 2 * int{timeline.steps[row].incomplete} + int{row == 0}; };
  const int least = doubt(std::ranges::min(steps, {}, doubt));
  std::vector<Row> counted;
  std::vector<Nanos> periods;
  for (const Row row : steps) {
    if (doubt(row) != least) continue;
    counted.push_back(row);
    periods.push_back(PeriodInLockstep(timeline, row));
  }
  std::ranges::stable_sort(counted, {}, [&](Row row) { return timeline.steps[row].period(); });
  const std::size_t quarter = (counted.size() + 1) / 4, kept = counted.size() - 2 * quarter;
  StagePeriod stage{Median(std::move(periods))};
  for (std::size_t i = 0; i < kept; i += (kept + kMostTypicalSteps - 1) / kMostTypicalSteps) {
    stage.typical.push_back(counted[quarter + i]);
    stage.typical_total += timeline.steps[stage.typical.back()].period();
  }
  std::ranges::sort(stage.typical);
  return stage;
}

}  // namespace stepscope::timeline
