#pragma once

#include <vector>

#include "analysis/ranks/matched_groups.h"

namespace stepscope::ranks {

// One trace's collectives, each split into waiting and transfer by comparison with the other members of its instance.
struct Waits {
  struct Entry {
    bool matched = false;
    bool last = false;
    Nanos wait = 0;
    Nanos caused = 0;  // For the last rank to arrive, how long after the previous rank it arrived.
    Nanos slack = 0;   // How much sooner the transfer could have begun, given when the other ranks launched it.
  };
  struct Step {
    bool matched = false;
    Times times;
    Nanos caused = 0;
    // This is less than `caused` if the other ranks are CPU-bound. The same lag is then waited for at every collective,
    // but removing it saves that time only once.
    Nanos recoverable = 0;
  };
  std::vector<Entry> entries;  // One for each collective.
  std::vector<Step> steps;
  Nanos before_recording = 0;  // How long the others waited before its recording began. It is not in `caused`.

  Times TimesOf(const Digest& digest, Row collective) const;
};

// Returns one entry for each trace.
std::vector<Waits> SplitWaits(const Traces& traces, const std::vector<MatchedGroup>& matched);

}  // namespace stepscope::ranks
