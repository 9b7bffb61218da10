#pragma once

#include <algorithm>
#include <limits>

#include "base/core/units.h"

namespace stepscope::model {

// Measures the union of intervals, which must be added in order of start.
class Coverage {
 public:
  void Add(Nanos start, Nanos end) {
    total_ += std::max<Nanos>(0, end - std::max(start, until_));
    until_ = std::max(until_, end);
  }
  Nanos total() const { return total_; }
  Nanos until() const { return until_; }

 private:
  Nanos total_ = 0;
  Nanos until_ = std::numeric_limits<Nanos>::min();
};

inline Nanos Overlap(Nanos start, Nanos end, Nanos other_start, Nanos other_end) {
  return std::max<Nanos>(0, std::min(end, other_end) - std::max(start, other_start));
}

}  // namespace stepscope::model
