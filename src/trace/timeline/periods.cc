#include "trace/timeline/periods.h"

#include <algorithm>

#include "base/core/parallel.h"
#include "base/core/statistics.h"
#include "knowledge/engines/trace_traits.h"
#include "trace/timeline/gaps.h"
#include "trace/timeline/named_spans.h"
#include "trace/timeline/phases.h"

namespace stepscope::timeline {
namespace {

// The events in the first twentieth of a step's busy time may run ahead of the step.
constexpr int kEarlyWorkDivisor = 20;
// If nothing shows whether requests were waiting, a gap of up to a quarter of the step counts towards its period.
constexpr int kShortGapDivisor = 4;
// More steps would not improve a mean, and each costs a pass over its events.
constexpr std::size_t kMaxTypicalSteps = 200;

// Returns when a step really starts on the device. Its first event is often too early, because a few copies and index
// kernels run on another stream while the previous step still occupies the GPU. Starting there would make the two
// steps overlap. So the step starts with its first work after the GPU is free of earlier work, but no later than the
// event at which it has done a twentieth of its own.
Nanos EffectiveStart(const Timeline& timeline, Row number, Nanos previous_end) {
  const Step& step = timeline.steps[number];
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  Row latest_start = step.events.front();
  for (Nanos done = 0; const Row row : step.events) {
    if (done * kEarlyWorkDivisor > step.busy) break;
    latest_start = row;
    done += timeline.OwnTime(row);
  }
  // Earlier work is the previous step, work that was queued before the recording, or work that the file lacks.
  Nanos gpu_free = previous_end;
  for (Row row = step.events.front(); row < latest_start && number == 0; ++row) {
    if (timeline.work[row].step == kNoRow) gpu_free = std::max(gpu_free, gpu[row].end());
  }
  for (const Gap& gap : GapsIn(timeline, step.start, gpu[latest_start].start)) {
    if (timeline.IdleOf(gap).unrecorded > 0) gpu_free = std::max(gpu_free, timeline.EndOf(gap));
  }
  const Row first =
      *std::ranges::find_if(step.events, [&](Row row) { return row == latest_start || gpu[row].end() > gpu_free; });
  return std::min(std::max(gpu[first].start, gpu_free), gpu[latest_start].start);
}

Nanos TimeAfterLastCollective(const Timeline& timeline, const Step& step) {
  const auto last = std::find_if(step.events.rbegin(), step.events.rend(), [&](Row event) {
    return timeline.KernelOf(event).category == catalog::Category::kCommunication;
  });
  return last == step.events.rend() ? -1 : step.end - timeline.trace->gpu[*last].end();
}

// Ranks leave a collective together, but each then samples at its own pace. If two steps of one stage follow each
// other, the time between their last collectives is therefore the period that all ranks share.
Nanos PeriodInLockstep(const Timeline& timeline, Row number) {
  const Step& step = timeline.steps[number];
  if (number == 0) return step.period();
  const Step& before = timeline.steps[number - 1];
  const bool comparable = step.period_start == before.end && step.load.stage == before.load.stage && step.tail >= 0 &&
                          before.tail >= 0 && step.tail < step.period();
  return step.period() + (comparable ? before.tail - step.tail : 0);
}

// Returns, for each step, whether requests that were admitted before it are still decoded after it. It works backwards
// from each decode batch, and subtracts the requests that each prefill admitted.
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

// Decides whether the engine had requests during the gap before a step. If it had, the gap delayed tokens and belongs
// to the period. A trace does not record requests, so the decision rests on indirect evidence.
class PrecedingGapClassifier {
 public:
  explicit PrecedingGapClassifier(const Timeline& timeline)
      : timeline_(timeline),
        traits_((timeline.engine != nullptr ? *timeline.engine : engines::UnknownEngine()).trace),
        idling_(SpansMatching(*timeline.trace, traits_.idles)),
        holding_(SpansMatching(*timeline.trace, traits_.holds_requests)),
        omitted_(OmittedSteps(*timeline.trace)),
        running_(HaveRunningRequests(timeline.steps)) {}

  PrecedingGap Classify(Row number, Nanos previous_end) const {
    const Step& step = timeline_.steps[number];
    const Nanos gap = step.start - previous_end;
    const Nanos since = timeline_.steps[number - 1].host_end;
    if (idling_.Within(since, step.host_start) + omitted_.Within(since, step.host_start) > 0)
      return PrecedingGap::kNoRequests;
    // A decode step continues requests that were already running, and ProfilerStep ranges are contiguous by definition.
    const bool decodes = step.load.stage == Stage::kDecode || step.load.stage == Stage::kMixed;
    if (decodes || step.replay == Replay::kWhole || timeline_.step_source == StepSource::kProfilerSteps) {
      return PrecedingGap::kHasRequests;
    }
    // The host began this step before the GPU had finished the previous one.
    if (step.host_start + timeline_.clock_skew <= previous_end) return PrecedingGap::kHasRequests;
    // The scheduler was holding requests back for most of the gap.
    if (2 * holding_.Within(since, step.host_start) > gap) return PrecedingGap::kHasRequests;
    // Earlier requests decode afterwards, or the stage is unknown, and the gap is no longer than the step.
    if ((running_[number] || step.load.stage == Stage::kOther) && gap <= step.span()) return PrecedingGap::kHasRequests;
    return gap * kShortGapDivisor <= step.span() ? PrecedingGap::kShort : PrecedingGap::kNoRequests;
  }

 private:
  const Timeline& timeline_;
  const engines::TraceTraits& traits_;
  const WindowSet idling_, holding_, omitted_;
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
  std::vector<Nanos> previous_ends(steps.size(), INT64_MIN);
  for (std::size_t i = 1; i < steps.size(); ++i) previous_ends[i] = std::max(previous_ends[i - 1], steps[i - 1].end);
  const PrecedingGapClassifier classifier(timeline);
  ForEachInParallel(timeline.threads, steps.size(), [&](std::size_t i) {
    const auto number = static_cast<Row>(i);
    Step& step = steps[number];
    if (!step.events.empty()) step.start = EffectiveStart(timeline, number, previous_ends[i]);
    if (number > 0) step.preceding_gap = classifier.Classify(number, previous_ends[i]);
    const bool follows =
        (step.preceding_gap == PrecedingGap::kShort || step.preceding_gap == PrecedingGap::kHasRequests) &&
        previous_ends[i] < step.end;
    step.period_start = follows ? previous_ends[i] : step.start;
    step.tail = TimeAfterLastCollective(timeline, step);
    step.idle = IdleIn(timeline, step.start, step.end);
    step.idle_before = IdleIn(timeline, number > 0 ? previous_ends[i] : step.start - 1, step.start);
  });
}

StagePeriod PeriodOf(const Timeline& timeline, const std::vector<Row>& steps) {
  // Steps after warm-up are preferred, then complete ones, and then any but the first, which starts on an idle GPU.
  const auto penalty = [&](Row row) {
    return 4 * int{timeline.steps[row].warms_up} + 2 * int{timeline.steps[row].incomplete} + int{row == 0};
  };
  const int min_penalty = penalty(std::ranges::min(steps, {}, penalty));
  std::vector<Row> counted;
  std::vector<Nanos> periods;
  for (const Row row : steps) {
    if (penalty(row) != min_penalty) continue;
    counted.push_back(row);
    periods.push_back(PeriodInLockstep(timeline, row));
  }
  std::ranges::stable_sort(counted, {}, [&](Row row) { return timeline.steps[row].period(); });
  const std::size_t quarter = (counted.size() + 1) / 4, kept = counted.size() - 2 * quarter;
  StagePeriod stage{Median(std::move(periods))};
  for (std::size_t i = 0; i < kept; i += (kept + kMaxTypicalSteps - 1) / kMaxTypicalSteps) {
    stage.typical.push_back(counted[quarter + i]);
    stage.typical_total += timeline.steps[stage.typical.back()].period();
  }
  std::ranges::sort(stage.typical);
  return stage;
}

}  // namespace stepscope::timeline
