#include "trace/timeline/gaps.h"

#include <algorithm>

#include "base/core/statistics.h"
#include "trace/model/intervals.h"
#include "trace/timeline/named_spans.h"

namespace stepscope::timeline {
namespace {

using model::CallKind;

// Queued work starts within tens of microseconds. Where it waits longer, the device is busy with something unseen.
constexpr Nanos kLongestLaunchLatency = 250'000;
// The host's and the device's clocks may disagree by this much.
constexpr Nanos kClockSlack = 20'000;

// A clock is judged by at least this many launches, and a few stray ones do not decide.
constexpr std::size_t kFewestLaunchesForClock = 8;
constexpr double kStrayShare = 0.05;
// From a launch's start to that of its kernel on an idle device.
constexpr Nanos kUsualLaunchLatency = 10'000;

// No kernel starts before its launch, and on an idle device none starts long after it. Where they do so throughout, the
// device's clock is off.
Nanos ClockSkew(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<Nanos> lags;  // Of the first kernels after the device was idle.
  Nanos busy_until = INT64_MIN;
  for (const model::GpuEvent& event : trace.gpu) {
    if (event.start - kClockSlack > busy_until && event.call != kNoRow) {
      lags.push_back(event.start - trace.calls[event.call].start);
    }
    busy_until = std::max(busy_until, event.end());
  }
  if (lags.size() < kFewestLaunchesForClock) return 0;
  const Nanos least = Quantile(lags, kStrayShare);
  const bool late = least > kLongestLaunchLatency && Median(lags) - least < kClockSlack &&
                    std::ranges::none_of(trace.calls, [&](auto& call) { return call.gpu_events > 1; });
  return least < -kClockSlack || late ? least - kUsualLaunchLatency : 0;
}

class GapJudge {
 public:
  explicit GapJudge(const Timeline& timeline)
      : timeline_(timeline), trace_(*timeline.trace), left_out_(LeftOutSteps(trace_)), waits_(trace_.threads.size()) {
    // A copy blocks the host if it is over before its call returns, as with pageable memory.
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

  // `previous` is the event whose end opens the gap.
  Gap Judge(Row previous, Row next, std::vector<Sync>& syncs) const {
    const model::GpuEvent& event = trace_.gpu[next];
    const Nanos start = trace_.gpu[previous].end();
    Gap gap{.next = next};
    if (const Row earlier = trace_.gpu[previous].call;
        earlier != kNoRow && event.call != kNoRow &&
        left_out_.Within(trace_.calls[earlier].start, trace_.calls[event.call].start) > 0) {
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
    const bool too_long = queued - Submitting(event, late_until) > kLongestLaunchLatency;
    gap.queued = queued;
    gap.is_unrecorded = lost_work || too_long;
    return gap;
  }

 private:
  // On the device's clock.
  Nanos StartOf(Row call) const { return trace_.calls[call].start + timeline_.clock_skew; }
  Nanos EndOf(Row call) const { return trace_.calls[call].end() + timeline_.clock_skew; }

  // When the first launch without kernels was made, of those after `event`'s.
  Nanos FirstLostLaunch(Row event) const {
    const Row call = trace_.gpu[event].call;
    const auto& lost = timeline_.lost_launches;
    const auto first = call == kNoRow ? lost.begin() : std::upper_bound(lost.begin(), lost.end(), call);
    return first == lost.end() ? INT64_MAX : StartOf(*first);
  }

  // How long, from `from` on, the launch call itself held the event up: a large graph takes long to submit, a first
  // launch loads its code, and a copy from pageable memory is staged.
  Nanos Submitting(const model::GpuEvent& event, Nanos from) const {
    if (event.call == kNoRow) return 0;
    const Nanos in_call = model::Overlap(from, event.start, from, EndOf(event.call));
    // A blocking copy also waits for earlier work, so allow only for staging, at a gigabyte a second.
    const bool copy = timeline_.call_kinds[event.call] == CallKind::kMemcpy;
    return copy ? std::clamp<Nanos>(event.bytes, 0, in_call) : in_call;
  }

  // Had the host not waited, it would have launched that much earlier. So a wait answers for as much of the delay as
  // it lasted, and the host for the rest.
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
  const WindowSet left_out_;
  std::vector<std::vector<Row>> waits_;  // By thread.
};

}  // namespace

std::vector<Row> LostLaunches(const Timeline& timeline) {
  const std::vector<model::Call>& calls = timeline.trace->calls;
  std::vector<Row> lost;
  int captures = 0;
  // A runtime launch may show its driver launch inside it, and only one of the two has the kernel.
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

WindowSet LeftOutSteps(const model::Trace& trace) {
  static const Pattern kName("^" + std::string(kLeftOutSteps) + "$");
  return WindowSet(SpansMatching(trace, kName));
}

void FindGaps(Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  timeline.clock_skew = ClockSkew(timeline);
  const GapJudge judge(timeline);
  timeline.gaps.reserve(gpu.size());  // What is not filled is never touched, where growing would copy.
  Row latest = 0;
  for (Row row = 1; row < gpu.size(); ++row) {
    if (gpu[row].start > gpu[latest].end()) timeline.gaps.push_back(judge.Judge(latest, row, timeline.syncs));
    if (gpu[row].end() >= gpu[latest].end()) latest = row;
  }
}

}  // namespace stepscope::timeline
