#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "diagnosis/findings/finding.h"

namespace stepscope::rules {

// Holds each finding back until its condition has lasted for its `hold_ns`, so that a short burst raises nothing.
class FindingTracker {
 public:
  // Takes all conditions that hold now. Returns those to show, most severe first, with the time at which each began.
  std::vector<findings::Finding> Update(std::vector<findings::Finding> found, Nanos now) {
    const auto previous = std::exchange(since_ns_, {});
    for (findings::Finding& finding : found) {
      const auto known = previous.find({finding.kind, finding.subject});
      finding.since_ns = known != previous.end() ? known->second : finding.since_ns != 0 ? finding.since_ns : now;
      since_ns_[{finding.kind, finding.subject}] = finding.since_ns;
    }
    std::erase_if(found, [&](const auto& finding) { return now - finding.since_ns < finding.hold_ns; });
    std::ranges::stable_sort(found, {}, &findings::Finding::severity);
    return found;
  }

 private:
  std::map<std::pair<findings::Kind, std::string>, Nanos> since_ns_;
};

}  // namespace stepscope::rules
