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

// The union of one device's work, and the gaps in it, from records that overlap and come in any order.
//
// A union only grows, so busy time counts at once. A gap may yet be filled or split by a record on its way, so the
// recent spans are kept, and a gap counts when the span after it is settled and forgotten.
class BusyTime {
 public:
  // 4 MB. Beyond this the older half is settled early.
  static constexpr std::size_t kMaxSpans = std::size_t{1} << 18;

  // False if it reaches back into settled time, where it can no longer be placed.
  bool Add(Span span);
  // Settles the spans that start at or before `time`.
  void Settle(std::int64_t time);
  // Settles all. The time until the next span is no gap, because nobody was watching.
  void Interrupt();
  // As Interrupt, for a clock that was set: later times cannot be compared with earlier ones.
  void Restart();

  // The two are up to date after any of the three calls above.
  std::int64_t busy_ns() const { return busy_ns_; }
  const snapshot::IdleGaps& gaps() const { return gaps_; }
  std::int64_t newest_start() const { return newest_start_; }

 private:
  void MergeStrays();
  void CountGap(std::int64_t length);

  std::vector<Span> spans_;   // Disjoint and in order.
  std::vector<Span> strays_;  // Came out of order. Merging them in batches keeps the cost for each constant.
  Span last_settled_;
  bool watching_ = false;  // Since last_settled_ ended.
  std::int64_t newest_start_ = 0;
  std::int64_t busy_ns_ = 0;
  snapshot::IdleGaps gaps_;
};

}  // namespace stepscope::collect
