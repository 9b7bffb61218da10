#include "trace/timeline/gaps.h"

#include <algorithm>

#include "base/core/parallel.h"
#include "trace/model/intervals.h"

namespace stepscope::timeline {
namespace {

using model::CallKind;

// Queued work starts within tens of microseconds. Where it waits longer, the device is busy with something unseen.
constexpr Nanos kLongestLaunchLatency = 250'000;
// The host's and the device's clocks may disagree by this much.
constexpr Nanos kClockSlack = 20'000;

// Work that may run ahead of a step: up to a twentieth of its busy time.
constexpr int kPartThatMaySlipAhead = 20;

class GapJudge {
 public:
  explicit GapJudge(const Timeline& timeline)
      : timeline_(timeline), trace_(*timeline.trace), waits_(trace_.threads.size()) {
    // A copy blocks the host if it is over before its call returns, as with pageable memory.
    std::vector<bool> blocks(trace_.calls.size());
    for (const model::GpuEvent& event : trace_.gpu) {
      if (event.call == kNoRow || timeline.call_kinds[event.call] != CallKind::kMemcpy) continue;
      blocks[event.call] = event.end() <= trace_.calls[event.call].end();
    }
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      if (blocks[row] || timeline.call_kinds[row] == CallKind::kSynchronize) {
        waits_[timeline.call_threads[row]].push_back(row);
      }
    }
  }

  // `previous` is the event whose end opens the gap.
  Gap Judge(Row previous, Row next) const {
    const model::GpuEvent& event = trace_.gpu[next];
    Gap gap{.start = trace_.gpu[previous].end(), .next = next};
    const Nanos first_lost = FirstLostLaunch(previous);
    const Nanos known_until = std::clamp(first_lost, gap.start, event.start);
    const Nanos launched = event.call == kNoRow ? gap.start : trace_.calls[event.call].start;
    const Nanos late_until = std::clamp(launched, gap.start, known_until);
    if (late_until > gap.start) {
      FindWait(timeline_.call_threads[event.call], late_until, gap);
      gap.idle.host = late_until - gap.start - gap.idle.sync;
    }
    const Nanos queued = event.start - late_until;
    const bool lost_work = known_until < event.start && first_lost <= launched;
    const bool too_long = queued - Submitting(event, late_until) > kLongestLaunchLatency;
    (lost_work || too_long ? gap.idle.unrecorded : gap.idle.launch) = queued;
    return gap;
  }

 private:
  // When the first launch without kernels was made, of those after `event`'s.
  Nanos FirstLostLaunch(Row event) const {
    const Row call = trace_.gpu[event].call;
    const auto& lost = timeline_.lost_launches;
    const auto first = call == kNoRow ? lost.begin() : std::upper_bound(lost.begin(), lost.end(), call);
    return first == lost.end() ? INT64_MAX : trace_.calls[*first].start;
  }

  // How long, from `from` on, the launch call itself held the event up: a large graph takes long to submit, a first
  // launch loads its code, and a copy from pageable memory is staged.
  Nanos Submitting(const model::GpuEvent& event, Nanos from) const {
    if (event.call == kNoRow) return 0;
    const Nanos in_call = model::Overlap(from, event.start, from, trace_.calls[event.call].end());
    // A blocking copy also waits for earlier work, so allow only for staging, at a gigabyte a second.
    const bool copy = timeline_.call_kinds[event.call] == CallKind::kMemcpy;
    return copy ? std::clamp<Nanos>(event.bytes, 0, in_call) : in_call;
  }

  // Had the host not waited, it would have launched that much earlier. So a wait answers for as much of the delay as
  // it lasted, and the host for the rest.
  void FindWait(Row thread, Nanos late_until, Gap& gap) const {
    const std::vector<Row>& waits = waits_[thread];
    auto at =
        std::partition_point(waits.begin(), waits.end(), [&](Row w) { return trace_.calls[w].start < late_until; });
    Nanos waited = 0;
    while (at != waits.begin() && trace_.calls[*--at].end() >= gap.start - kClockSlack) {
      const Nanos duration = trace_.calls[*at].duration;
      if (gap.sync_call == kNoRow || duration > trace_.calls[gap.sync_call].duration) gap.sync_call = *at;
      waited += duration;
    }
    gap.idle.sync = std::min(waited, late_until - gap.start);
  }

  const Timeline& timeline_;
  const model::Trace& trace_;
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

void FindGaps(Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  const GapJudge judge(timeline);
  timeline.gaps.reserve(gpu.size());  // What is not filled is never touched, where growing would copy.
  Row latest = 0;
  for (Row row = 1; row < gpu.size(); ++row) {
    if (gpu[row].start > gpu[latest].end()) timeline.gaps.push_back(judge.Judge(latest, row));
    if (gpu[row].end() >= gpu[latest].end()) latest = row;
  }
}

void AddIdleToSteps(Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  ForEachInParallel(timeline.threads, timeline.steps.size(), [&](std::size_t number) {
    Step& step = timeline.steps[number];
    auto gap = std::partition_point(timeline.gaps.begin(), timeline.gaps.end(),
                                    [&](const Gap& g) { return g.end() < step.start; });
    // A few copies and index kernels, often on another stream, may slip ahead of the earlier work.
    Nanos under_way = step.start;
    for (Nanos done = 0; const Row row : step.events) {
      if (done * kPartThatMaySlipAhead > step.busy) break;
      under_way = gpu[row].start;
      done += gpu[row].duration;
    }
    for (; gap != timeline.gaps.end() && gap->end() <= step.end; ++gap) {
      if (gap->start >= step.start && gap->end() <= under_way) {
        step.held_up += gap->idle.unrecorded;
      }
      (gap->start < step.start ? step.idle_before : step.idle) += gap->idle;
    }
  });
}

}  // namespace stepscope::timeline
