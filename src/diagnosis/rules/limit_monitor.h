#pragma once

#include <deque>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch_builder.h"

namespace stepscope::rules {

// Applies the rules of limits.h to the recent past of a live server. A queue is judged from its own beginning, so that
// its finding neither waits for a window to fill nor outlives it.
class LimitMonitor {
 public:
  // Takes the next sample, and returns the limits that hold at its time.
  std::vector<findings::Finding> Check(const vitals::Sample& sample, const deployment::Server& server);

 private:
  // Adds up the samples that lie mostly after the time. The latest always counts.
  Stretch After(Nanos time) const;

  StretchBuilder builder_;
  std::deque<Stretch> samples_;  // One for each sample, oldest first.
  Nanos queue_since_ns_ = 0;     // 0 if no request is waiting.
};

}  // namespace stepscope::rules
