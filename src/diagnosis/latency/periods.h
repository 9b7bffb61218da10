#pragma once

#include <algorithm>
#include <vector>

#include "base/core/units.h"

namespace stepscope::latency {

struct Period {
  Nanos start = 0, end = 0;

  Nanos length() const { return end - start; }
  // The result has a length of 0 if the two do not overlap.
  Period Within(Period other) const {
    const Nanos later_start = std::max(start, other.start);
    return {later_start, std::max(later_start, std::min(end, other.end))};
  }
};

// A union of periods, which tells in logarithmic time how much of any other period it covers.
class Periods {
 public:
  // Periods must be added in the order of their starts.
  void Add(Period period) {
    if (period.length() <= 0) return;
    if (ends_.empty() || period.start > ends_.back()) {
      ends_.push_back(period.end);
      totals_.push_back(totals_.back() + period.length());
    } else if (period.end > ends_.back()) {
      totals_.back() += period.end - ends_.back();
      ends_.back() = period.end;
    }
  }

  Nanos Within(Period period) const { return period.length() > 0 ? Before(period.end) - Before(period.start) : 0; }

  // Returns the latest covered moment up to `time`, or `earliest` if that is later.
  Nanos LatestUpTo(Nanos time, Nanos earliest) const {
    const std::size_t next = FirstEndingAfter(time);
    if (next < ends_.size() && StartOf(next) <= time) return std::max(time, earliest);
    return next == 0 ? earliest : std::max(ends_[next - 1], earliest);
  }

 private:
  std::size_t FirstEndingAfter(Nanos time) const { return std::ranges::upper_bound(ends_, time) - ends_.begin(); }
  Nanos StartOf(std::size_t index) const { return ends_[index] - (totals_[index + 1] - totals_[index]); }
  Nanos Before(Nanos time) const {
    const std::size_t next = FirstEndingAfter(time);
    return totals_[next] + (next < ends_.size() ? std::max<Nanos>(0, time - StartOf(next)) : 0);
  }

  std::vector<Nanos> ends_;
  std::vector<Nanos> totals_{0};  // The length of all periods before each one, and then that of all.
};

}  // namespace stepscope::latency
