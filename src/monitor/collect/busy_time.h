#pragma once

#include <cstdint>
#include <vector>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::collect {

// Nanoseconds on the vendor's clock.
struct Span {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

// Measures how long one device was busy, and the idle gaps between, from records that overlap and arrive in any order.
//
// Busy time is the union of the spans. A union only grows, so it can be counted at once. A gap may still be filled or
// split by a record that has not arrived, so recent spans are kept. A gap is counted only when the span after it is
// finalised, which means that it is forgotten and can no longer change.
class BusyTime {
 public:
  // This many spans take 4 MB. When there are more, the older half is finalised early.
  static constexpr std::size_t kMaxSpans = std::size_t{1} << 18;

  // Returns false if the span reaches back into finalised time, where it can no longer be placed.
  bool Add(Span span);
  // Finalises the spans that start at or before `time`.
  void Finalise(std::int64_t time);
  // Finalises all spans. The time until the next span is not a gap, because collection was off.
  void Interrupt();
  // Does the same after the clock has been set, when later times cannot be compared with earlier ones.
  void Restart();

  // These two are up to date after any of the three calls above.
  std::int64_t busy_ns() const { return busy_ns_; }
  const snapshot::IdleGaps& gaps() const { return gaps_; }
  std::int64_t newest_start() const { return newest_start_; }

 private:
  void MergeUnordered();
  void CountGap(std::int64_t length);

  std::vector<Span> spans_;      // Disjoint and in order.
  std::vector<Span> unordered_;  // Merging these in batches keeps the cost per span constant.
  Span last_finalised_;
  bool collecting_ = false;  // Collection has been on since last_finalised_ ended.
  std::int64_t newest_start_ = 0;
  std::int64_t busy_ns_ = 0;
  snapshot::IdleGaps gaps_;
};

}  // namespace stepscope::collect
