#pragma once

#include <vector>

#include "analysis/ranks/matched_groups.h"

namespace stepscope::ranks {

// One trace's collectives, split by what the other members of each instance show.
struct Waits {
  struct Entry {
    bool matched = false;
    bool last = false;
    Nanos wait = 0;
    Nanos caused = 0;  // How long after the last but one it arrived.
    Nanos slack = 0;   // How much sooner the others' launches would have let the transfer begin.
  };
  struct Step {
    bool matched = false;
    Times times;
    Nanos caused = 0;
    // Less than `caused` where the others were bound by their hosts: the same lag is then waited for again and again.
    Nanos recoverable = 0;
  };
  std::vector<Entry> entries;  // For each collective.
  std::vector<Step> steps;
  Nanos before_recording = 0;  // The others waited this long before its recording began. That is not in `caused`.

  Times TimesOf(const Digest& digest, Row collective) const;
};

// One for each trace.
std::vector<Waits> SplitWaits(const Traces& traces, const std::vector<MatchedGroup>& matched);

}  // namespace stepscope::ranks
