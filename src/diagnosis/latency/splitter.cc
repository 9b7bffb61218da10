#include "diagnosis/latency/splitter.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <span>

#include "diagnosis/requests/pauses.h"
#include "diagnosis/rules/long_prompts.h"

namespace stepscope::latency {
namespace {

using findings::Kind, requests::kNoTime, requests::Request;

// Writes one request's spans, from the time at which it was sent to its end.
class SpanWriter {
 public:
  SpanWriter(const Splitter& splitter, RequestIndex index, Split& split)
      : activity_(splitter.activity()),
        pace_(activity_.pace()),
        request_(activity_.table().requests[index]),
        queues_(splitter.queues()),
        queue_(splitter.QueueOf(index)),
        index_(index),
        split_(split),
        now_(request_.sent) {}

  void Write() {
    if (request_.received != kNoTime) Add(request_.received, Part::kClient);
    if (request_.dispatched != kNoTime) Add(request_.dispatched, Part::kFrontEnd);
    // A scheduler reads new requests only between two steps, so this is where a running prefill holds them up.
    if (request_.queued != kNoTime)
      AddWait(request_.queued, request_.dispatched != kNoTime ? Part::kQueue : Part::kFrontEnd, pace_.harmful());
    const Period prefill = activity_.PrefillOf(index_);
    AddQueueing(prefill.start);
    AddPrefill(prefill.end);
    if (request_.first_token != kNoTime) {
      Add(std::min(request_.first_token, now_ + request_.transfer), Part::kTransfer);
      AddWait(request_.first_token, prefill.length() > 0 ? Part::kFrontEnd : Part::kNotKnown, pace_.harmful());
      AddDecoding();
    }
    Add(request_.end, Part::kNotKnown);
  }

 private:
  static constexpr Nanos kAnyLength = requests::Table::kLongest;

  void Add(Nanos end, Part part, RequestIndex culprit = kNobody, Nanos by_long_prompts = 0) {
    if (end <= now_) return;
    const Span span{now_, end - now_, part, culprit, std::min(by_long_prompts, end - now_)};
    now_ = end;
    split_.parts[part] += span.length;
    if (split_.spans.empty() || split_.spans.back().part != part || split_.spans.back().culprit != culprit)
      return split_.spans.push_back(span);
    split_.spans.back().length += span.length;
    split_.spans.back().by_long_prompts += span.by_long_prompts;
  }

  // Returns the prefills that could be blamed for the period. Among very many, none stands out.
  std::span<const Blocker> Suspects(Period period) const {
    constexpr std::size_t kMostSuspects = 32;
    if (period.length() < pace_.noticeable()) return {};
    const std::span<const Blocker> blockers = activity_.BlockersIn(period);
    return blockers.size() > kMostSuspects ? std::span<const Blocker>() : blockers;
  }

  bool IsCulprit(const Blocker& blocker, Period period, Nanos delay) const {
    // At a limit every request overlaps every other, so an ordinary prompt is not to blame.
    const auto was_at_limit = [&](const Queue& queue) { return queue.periods.Within(blocker.period) > 0; };
    if (!blocker.is_long && (queue_ != nullptr || std::ranges::any_of(queues_, was_at_limit))) return false;
    // Nor is one that merely came first among its equals.
    if (!blocker.is_long && WorkOf(activity_.table().requests[blocker.request]) / 2 < WorkOf(request_)) return false;
    const Nanos overlap = blocker.period.Within(period).length();
    // A prefill on another rank overlaps a wait by chance, but it does not end together with it.
    const bool is_same_scheduler =
        activity_.has_one_scheduler() || std::abs(blocker.period.end - period.end) <= pace_.noticeable();
    return blocker.request != index_ && is_same_scheduler && 4 * overlap >= delay &&
           overlap >= (blocker.is_long ? pace_.noticeable() : pace_.harmful());
  }

  // Fills the time until `end` with the prefills in it as `held`, and the remainder as `rest`. A remainder of more
  // than `most_rest` is not what `rest` can explain.
  void AddOverlaps(Nanos end, Part held, Part rest, Nanos most_rest) {
    const Period period{now_, end};
    const Nanos covered = activity_.has_one_scheduler() ? activity_.prefills().Within(period) : 0;
    if (covered > 0) Add(now_ + covered, held, kNobody, activity_.long_prefills().Within(period));
    Add(end, end - now_ > most_rest ? Part::kNotKnown : rest);
  }

  void AddDelay(Nanos end, Part held, Part rest, Nanos most_rest) {
    const Period period{now_, end};
    for (const Blocker& blocker : Suspects(period)) {
      if (!IsCulprit(blocker, period, period.length())) continue;
      const Period overlap = blocker.period.Within(period);
      AddOverlaps(overlap.start, held, rest, most_rest);
      Add(overlap.end, held, blocker.request, blocker.is_long ? overlap.length() : 0);
    }
    AddOverlaps(end, held, rest, most_rest);
  }

  void AddWait(Nanos end, Part rest, Nanos most_rest) {
    // A prefill's end is timed a little late, so it always overlaps the start of the next.
    if (end - now_ < pace_.step / 2) return Add(end, rest);
    AddDelay(end, Part::kBehindPrefill, rest, most_rest);
  }

  void AddQueueing(Nanos end) {
    const bool is_timed = request_.queued != kNoTime || request_.dispatched != kNoTime;
    if (queue_ == nullptr || queue_->kind == Kind::kOverload)
      return AddWait(end, is_timed ? Part::kQueue : Part::kNotKnown, kAnyLength);
    // At a limit, the prefills that ran meanwhile are not why it waited, unless one of them took much of the time.
    const bool is_confirmed =
        is_timed || queue_->kind != Kind::kQueueing || activity_.table().totals.mean_queue_seconds;
    const Part rest = is_confirmed ? Part::kQueue : Part::kNotKnown;
    const Period period{now_, end};
    for (const Blocker& blocker : Suspects(period)) {
      if (!blocker.is_long || !IsCulprit(blocker, period, period.length())) continue;
      const Period overlap = blocker.period.Within(period);
      Add(overlap.start, rest);
      Add(overlap.end, Part::kBehindPrefill, blocker.request, overlap.length());
    }
    Add(end, rest);
  }

  // A short prompt that shares a forward pass with a much larger one waits for that one's tokens.
  void AddPrefill(Nanos end) {
    const Part own = request_.scheduled != kNoTime || activity_.IsLongPrompt(index_) ? Part::kPrefill : Part::kNotKnown;
    const Period period{now_, end};
    for (const Blocker& blocker : Suspects(period)) {
      const double share = Share(WorkOf(request_), WorkOf(activity_.table().requests[blocker.request]));
      if (share * rules::kTimesTypicalPrompt > 1 || !IsCulprit(blocker, period, period.length())) continue;
      const Period overlap = blocker.period.Within(period);
      const Nanos delay = Scaled(overlap.length(), 1 / (1 + share));
      Add(overlap.start, own);
      Add(overlap.start + delay, Part::kBehindPrefill, blocker.request, blocker.is_long ? delay : 0);
    }
    Add(end, own);
  }

  void AddDecoding() {
    if (request_.longest_gap == kNoTime) return AddDecodingWithoutGaps();
    const Nanos usual = pace_.UsualGap(request_);
    Nanos unrecorded = UnrecordedDelay();
    // Without the engine's timing, a prefill shows only in the pauses that were kept.
    const bool is_blind = request_.scheduled == kNoTime && !pace_.WasSlowThroughout(request_) && unrecorded > 0;
    const double unknown_share = is_blind ? Share(unrecorded, unrecorded + usual * (request_.output_tokens - 1)) : 0;
    const auto decode_until = [&](Nanos end) {
      Add(now_ + Scaled(end - now_, unknown_share), Part::kNotKnown);
      unrecorded -= AddDecodingWithStalls(end, is_blind ? 0 : unrecorded);
    };
    for (const requests::Pause& pause : activity_.table().PausesOf(request_)) {
      if (!pace_.IsPause(request_, pause)) continue;
      decode_until(pause.start);
      if (activity_.WasPreemptedIn(request_, pause)) {
        Add(pause.end() - usual, Part::kPreempted);
      } else {
        AddDelay(pause.end() - usual, Part::kStalledByPrefill, Part::kDecode, pace_.noticeable());
      }
    }
    decode_until(request_.end);
  }

  // Returns how much longer the reply is than its tokens need at the given pace.
  Nanos TimeBeyondSteps(Nanos gap) const {
    const Nanos length = request_.end - now_, gaps = std::max(1, request_.output_tokens - 1);
    return gap > length / gaps ? 0 : length - gap * gaps;
  }

  // Returns the time that the reply lost in gaps that are not among its pauses.
  Nanos UnrecordedDelay() const {
    if (request_.pause_count < requests::kMaxPauses && !pace_.WasSlowThroughout(request_)) return 0;
    const Nanos usual = pace_.UsualGap(request_);
    Nanos delay = request_.output_tokens > 1 ? TimeBeyondSteps(usual) : 0;
    for (const requests::Pause& pause : activity_.table().PausesOf(request_)) {
      if (pace_.IsPause(request_, pause)) delay -= pause.length - usual;
    }
    return std::max<Nanos>(0, delay);
  }

  // Without the times of its tokens, a reply can have been stalled only for as long as it took beyond its steps.
  void AddDecodingWithoutGaps() {
    if (request_.output_tokens < 2) return Add(request_.end, Part::kDecode);
    const Nanos excess = TimeBeyondSteps(pace_.step);
    if (request_.preemptions > 0) return Add(request_.end - excess, Part::kDecode);
    AddDecodingWithStalls(request_.end, excess);
  }

  // Fills the time until `end` with decoding, and with up to `most` of the prefills in it. Returns the time of those.
  Nanos AddDecodingWithStalls(Nanos end, Nanos most) {
    const Period period{now_, end};
    const bool may_have_stalled = activity_.has_one_scheduler() && most >= pace_.noticeable();
    const Nanos covered = may_have_stalled ? std::min(most, activity_.prefills().Within(period)) : 0;
    Nanos left = covered;
    for (const Blocker& blocker : covered > 0 ? Suspects(period) : std::span<const Blocker>()) {
      if (!IsCulprit(blocker, period, covered)) continue;
      const Period overlap = blocker.period.Within(period);
      const Nanos delay = std::min(left, overlap.length());
      if (delay < pace_.noticeable()) break;
      left -= delay;
      Add(overlap.start, Part::kDecode);
      Add(now_ + delay, Part::kStalledByPrefill, blocker.request, blocker.is_long ? delay : 0);
    }
    Add(std::min(end, now_ + left), Part::kStalledByPrefill);
    Add(end, Part::kDecode);
    return covered;
  }

  const Activity& activity_;
  const Pace& pace_;
  const Request& request_;
  const std::vector<Queue>& queues_;
  const Queue* queue_;
  RequestIndex index_;
  Split& split_;
  Nanos now_;
};

void ListCulprits(Split& split) {
  for (const Span& span : split.spans) {
    if (span.culprit != kNobody && std::ranges::count(split.held_up_by, span.culprit) == 0)
      split.held_up_by.push_back(span.culprit);
  }
  if (split.held_up_by.size() < 2) return;
  std::ranges::sort(split.held_up_by, std::greater(), [&](RequestIndex culprit) {
    Nanos cost = 0;
    for (const Span& span : split.spans) cost += span.culprit == culprit ? span.length : 0;
    return std::pair(cost, culprit);
  });
}

}  // namespace

void Splitter::Explain(RequestIndex index, Split& split) const {
  split.spans.clear();
  split.held_up_by.clear();
  split.parts = {};
  SpanWriter(*this, index, split).Write();
  ListCulprits(split);
}

const Queue* Splitter::QueueOf(RequestIndex index) const {
  const Period wait = WaitOf(activity_, index);
  if (wait.length() < activity_.pace().noticeable()) return nullptr;
  const auto found = std::ranges::find_if(queues_, [&](const Queue& queue) { return queue.periods.Within(wait) > 0; });
  return found == queues_.end() ? nullptr : &*found;
}

}  // namespace stepscope::latency
