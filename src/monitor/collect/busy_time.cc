#include "monitor/collect/busy_time.h"

#include <algorithm>
#include <limits>

namespace stepscope::collect {
namespace {

constexpr std::size_t kMaxUnordered = 4096;
constexpr auto kStartsEarlier = [](const Span& a, const Span& b) { return a.start < b.start; };

}  // namespace

bool BusyTime::Add(Span span) {
  const bool in_time = span.start >= last_finalised_.start;
  span.start = std::max(span.start, last_finalised_.end);
  if (span.end <= span.start) return in_time;
  newest_start_ = std::max(newest_start_, span.start);

  if (spans_.empty() || span.start > spans_.back().end) {
    spans_.push_back(span);
    busy_ns_ += span.end - span.start;
  } else if (Span& last = spans_.back(); span.start >= last.start) {
    busy_ns_ += std::max<std::int64_t>(span.end - last.end, 0);
    last.end = std::max(last.end, span.end);
  } else {
    unordered_.push_back(span);
    if (unordered_.size() >= kMaxUnordered) MergeUnordered();
  }
  if (spans_.size() + kMaxUnordered >= kMaxSpans) Finalise(spans_[spans_.size() / 2].start);
  return in_time;
}

void BusyTime::MergeUnordered() {
  if (unordered_.empty()) return;
  // A merge sort suits these spans, because they form a few ordered runs, one for each stream or buffer.
  std::stable_sort(unordered_.begin(), unordered_.end(), kStartsEarlier);
  const std::int64_t earliest = unordered_.front().start;
  const auto touched =
      std::partition_point(spans_.begin(), spans_.end(), [&](const Span& span) { return span.end < earliest; }) -
      spans_.begin();

  const auto appended = spans_.insert(spans_.end(), unordered_.begin(), unordered_.end());
  unordered_.clear();
  auto last = spans_.begin() + touched;
  for (auto span = last; span != appended; ++span) busy_ns_ -= span->end - span->start;
  std::inplace_merge(last, appended, spans_.end(), kStartsEarlier);
  for (auto span = last + 1; span != spans_.end(); ++span) {
    if (span->start <= last->end) {
      last->end = std::max(last->end, span->end);
    } else {
      busy_ns_ += last->end - last->start;
      *++last = *span;
    }
  }
  busy_ns_ += last->end - last->start;
  spans_.erase(last + 1, spans_.end());
}

void BusyTime::CountGap(std::int64_t length) {
  gaps_.min_ns = gaps_.count == 0 ? length : std::min(gaps_.min_ns, length);
  gaps_.max_ns = std::max(gaps_.max_ns, length);
  ++gaps_.count;
  gaps_.total_ns += length;
  // Nearly all gaps are a few microseconds, so a scan from the front beats a binary search.
  std::size_t bin = 0;
  while (bin < snapshot::kGapBoundsNs.size() && length > snapshot::kGapBoundsNs[bin]) ++bin;
  ++gaps_.counts[bin];
}

void BusyTime::Finalise(std::int64_t time) {
  MergeUnordered();
  auto span = spans_.begin();
  for (; span != spans_.end() && span->start <= time; ++span) {
    if (span->start > last_finalised_.end) {
      if (collecting_) CountGap(span->start - last_finalised_.end);
      last_finalised_.start = span->start;
    }
    last_finalised_.end = span->end;
    collecting_ = true;
  }
  spans_.erase(spans_.begin(), span);
}

void BusyTime::Interrupt() {
  Finalise(std::numeric_limits<std::int64_t>::max());
  collecting_ = false;
}

void BusyTime::Restart() {
  Interrupt();
  last_finalised_ = {};
  newest_start_ = 0;
}

}  // namespace stepscope::collect
