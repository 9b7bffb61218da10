#pragma once

#include <cstddef>
#include <vector>

#include "base/core/units.h"

namespace stepscope::exporter {

// Spreads one track's spans over as few lanes as show them all. Viewers drop or hide a span that overlaps another on
// its track without lying inside it. Spans must come in order of start, outer ones first.
class Lanes {
 public:
  // Host spans may lie inside one another. A kernel inside another is not its child, so it gets a lane of its own.
  explicit Lanes(bool nest) : nest_(nest) {}

  // Counts from 0.
  std::size_t Place(Nanos start, Nanos end) {
    std::size_t lane = 0;
    for (; lane < open_.size(); ++lane) {
      std::vector<Nanos>& ends = open_[lane];
      while (!ends.empty() && ends.back() <= start) ends.pop_back();
      if (ends.empty() || (nest_ && end <= ends.back() && ends.size() < kDeepest)) break;
    }
    if (lane == kMostLanes) return lane - 1;
    if (lane == open_.size()) open_.emplace_back();
    open_[lane].push_back(end);
    return lane;
  }

 private:
  // Perfetto stops at a depth of 255.
  static constexpr std::size_t kDeepest = 250;
  // No device runs this many kernels at once. The limit keeps a file of nonsense times from taking quadratic time.
  static constexpr std::size_t kMostLanes = 1024;

  bool nest_;
  std::vector<std::vector<Nanos>> open_;
};

}  // namespace stepscope::exporter
