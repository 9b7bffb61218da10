#include "trace/timeline/gaps.h"

#include <algorithm>

#include "base/core/pattern.h"
#include "base/core/statistics.h"
#include "trace/model/intervals.h"
#include "trace/timeline/named_spans.h"
#include "trace/timeline/phases.h"

// Finds the gaps, in which no stream is busy, and explains each by the launch of the event that ends it.
//
// The part before that launch is late: the host had not yet asked for more work. If the launching thread had just been
// waiting for the device, the wait is blamed for the start of that part. The part after the launch is launch latency,
// unless it is implausibly long or a launch without kernels precedes it. In those cases the device was probably running
// something that the file lacks, and the time is unrecorded rather than idle.
namespace stepscope::timeline {
namespace {

using model::CallKind;

// Queued work starts within tens of microseconds. If it waits longer than this, the device is running unrecorded work.
constexpr Nanos kMaxLaunchLatency = 250'000;
// The host's and the device's clocks may differ by this much without any correction.
constexpr Nanos kClockSlack = 20'000;

// Skew is estimated from at least this many launches. The shortest lags are ignored as outliers.
constexpr std::size_t kMinLaunchesForSkew = 8;
constexpr double kOutlierShare = 0.05;
// The time from the start of a launch to the start of its kernel on an idle device.
constexpr Nanos kTypicalLaunchLatency = 10'000;

// Estimates the offset of the device's clock from the lag between a launch and its kernel after the device was idle. A
// negative lag is impossible, so it shows a clock that is behind. A long and nearly constant lag shows a clock that is
// ahead, unless the trace has graph launches, which can really take that long.
Nanos ClockSkew(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<Nanos> lags;
  Nanos busy_until = INT64_MIN;
  for (const model::GpuEvent& event : trace.gpu) {
    if (event.start - kClockSlack > busy_until && event.call != kNoRow) {
      lags.push_back(event.start - trace.calls[event.call].start);
    }
    busy_until = std::max(busy_until, event.end());
  }
  if (lags.size() < kMinLaunchesForSkew) return 0;
  const Nanos min_lag = Quantile(lags, kOutlierShare);
  const bool late = min_lag > kMaxLaunchLatency && Median(lags) - min_lag < kClockSlack &&
                    std::ranges::none_of(trace.calls, [&](auto& call) { return call.gpu_events > 1; });
  return min_lag < -kClockSlack || late ? min_lag - kTypicalLaunchLatency : 0;
}

class GapClassifier {
 public:
  explicit GapClassifier(const Timeline& timeline)
      : timeline_(timeline), trace_(*timeline.trace), omitted_(OmittedSteps(trace_)), waits_(trace_.threads.size()) {
    // A copy blocked the host if it finished before its call returned, as a copy of pageable memory does.
    std::vector<bool> blocks(trace_.calls.size());
    for (const model::GpuEvent& event : trace_.gpu) {
      if (event.call == kNoRow || timeline.call_kinds[event.call] != CallKind::kMemcpy) continue;
      blocks[event.call] = event.end() <= EndOf(event.call);
    }
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      if (blocks[row] || timeline.call_kinds[row] == CallKind::kSynchronize) {
        waits_[timeline.call_threads[row]].push_back(row);
      }
    }
  }

  // Explains the gap from the end of the event `previous` to the start of `next`. Appends any wait to `syncs`.
  Gap Classify(Row previous, Row next, std::vector<Sync>& syncs) const {
    const model::GpuEvent& event = trace_.gpu[next];
    const Nanos start = trace_.gpu[previous].end();
    Gap gap{.next = next};
    if (const Row earlier = trace_.gpu[previous].call;
        earlier != kNoRow && event.call != kNoRow &&
        omitted_.Within(trace_.calls[earlier].start, trace_.calls[event.call].start) > 0) {
      return {.queued = event.start - start, .is_unrecorded = true, .next = next};
    }
    const Nanos first_lost = FirstLostLaunch(previous);
    const Nanos known_until = std::clamp(first_lost, start, event.start);
    const Nanos launched = event.call == kNoRow ? start : StartOf(event.call);
    const Nanos late_until = std::clamp(launched, start, known_until);
    gap.late = late_until - start;
    if (const Sync sync = gap.late > 0 ? FindWait(timeline_.call_threads[event.call], start, late_until) : Sync{};
        sync.time > 0) {
      gap.sync = static_cast<Row>(syncs.size());
      syncs.push_back(sync);
    }
    const Nanos queued = event.start - late_until;
    const bool lost_work = known_until < event.start && first_lost <= launched;
    const bool too_long = queued - SubmissionTime(event, late_until) > kMaxLaunchLatency;
    gap.queued = queued;
    gap.is_unrecorded = lost_work || too_long;
    return gap;
  }

 private:
  // These return a call's times on the device's clock.
  Nanos StartOf(Row call) const { return trace_.calls[call].start + timeline_.clock_skew; }
  Nanos EndOf(Row call) const { return trace_.calls[call].end() + timeline_.clock_skew; }

  // Returns the time of the first lost launch after the launch of `event`, or INT64_MAX.
  Nanos FirstLostLaunch(Row event) const {
    const Row call = trace_.gpu[event].call;
    const auto& lost = timeline_.lost_launches;
    const auto first = call == kNoRow ? lost.begin() : std::upper_bound(lost.begin(), lost.end(), call);
    return first == lost.end() ? INT64_MAX : StartOf(*first);
  }

  // Returns how long after `from` the launch call itself delayed the event. A large graph takes long to submit, a first
  // launch loads its code, and a copy from pageable memory is staged.
  Nanos SubmissionTime(const model::GpuEvent& event, Nanos from) const {
    if (event.call == kNoRow) return 0;
    const Nanos in_call = model::Overlap(from, event.start, from, EndOf(event.call));
    // A blocking copy also waits for earlier work, so only staging is allowed for, at 1 GB/s (one byte per nanosecond).
    const bool copy = timeline_.call_kinds[event.call] == CallKind::kMemcpy;
    return copy ? std::clamp<Nanos>(event.bytes, 0, in_call) : in_call;
  }

  // Returns the longest of the thread's waits that ended in the gap or just before it. Without the waits the host would
  // have launched that much earlier, so they are blamed for as much of the delay as they lasted together.
  Sync FindWait(Row thread, Nanos start, Nanos late_until) const {
    const std::vector<Row>& waits = waits_[thread];
    auto at = std::partition_point(waits.begin(), waits.end(), [&](Row w) { return StartOf(w) < late_until; });
    Nanos waited = 0;
    Row longest = kNoRow;
    while (at != waits.begin() && EndOf(*--at) >= start - kClockSlack) {
      const Nanos duration = trace_.calls[*at].duration;
      if (longest == kNoRow || duration > trace_.calls[longest].duration) longest = *at;
      waited += duration;
    }
    return {longest, std::min(waited, late_until - start)};
  }

  const Timeline& timeline_;
  const model::Trace& trace_;
  const WindowSet omitted_;
  std::vector<std::vector<Row>> waits_;  // The blocking calls of each thread.
};

}  // namespace

std::vector<Row> FindLostLaunches(const Timeline& timeline) {
  const std::vector<model::Call>& calls = timeline.trace->calls;
  std::vector<Row> lost;
  int captures = 0;
  // A runtime launch may contain its driver launch, and only one of the two is linked to the kernel.
  std::vector<Row> outer(timeline.trace->threads.size(), kNoRow);
  for (Row row = 0; row < calls.size(); ++row) {
    const CallKind kind = timeline.call_kinds[row];
    if (kind == CallKind::kBeginCapture) ++captures;
    if (kind == CallKind::kEndCapture) captures = std::max(0, captures - 1);
    if (captures > 0 || (kind != CallKind::kKernelLaunch && kind != CallKind::kGraphLaunch)) continue;
    Row& enclosing = outer[calls[row].thread];
    if (enclosing != kNoRow && calls[row].start < calls[enclosing].end() &&
        calls[row].end() <= calls[enclosing].end()) {
      if (calls[row].gpu_events > 0 && !lost.empty() && lost.back() == enclosing) lost.pop_back();
      continue;
    }
    enclosing = row;
    if (calls[row].gpu_events == 0) lost.push_back(row);
  }
  return lost;
}

WindowSet OmittedSteps(const model::Trace& trace) {
  static const Pattern kName("^" + std::string(kOmittedSteps) + "$");
  return WindowSet(SpansMatching(trace, kName));
}

void FindGaps(Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  timeline.clock_skew = ClockSkew(timeline);
  const GapClassifier classifier(timeline);
  timeline.gaps.reserve(gpu.size());  // Unused capacity is never touched, whereas growing would copy.
  Row latest = 0;
  for (Row row = 1; row < gpu.size(); ++row) {
    if (gpu[row].start > gpu[latest].end()) timeline.gaps.push_back(classifier.Classify(latest, row, timeline.syncs));
    if (gpu[row].end() >= gpu[latest].end()) latest = row;
  }
}

}  // namespace stepscope::timeline
