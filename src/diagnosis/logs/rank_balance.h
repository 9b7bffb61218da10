#pragma once

#include <cstddef>
#include <vector>

#include "diagnosis/logs/sample_writer.h"

namespace stepscope::logs {

// One data-parallel rank's gauges at the end of an interval.
struct RankLoad {
  double running = 0, waiting = 0, deferred = 0, usage = 0;
};

// Notes a queue that only some data-parallel ranks have. The samples cannot show it, since they add up the ranks.
class RankBalance {
 public:
  // An idle rank logs nothing, so `ranks` may lack some.
  void Add(const std::vector<RankLoad>& ranks, double seconds);
  void Write(SampleWriter& writer) const;

 private:
  std::size_t most_ranks_ = 0;
  double queue_seconds_ = 0, uneven_seconds_ = 0;
  rules::Gauge spare_ranks_;  // Those with room, while another had a queue.
};

}  // namespace stepscope::logs
