#pragma once

#include <string_view>

#include "base/core/units.h"
#include "diagnosis/logs/figures.h"
#include "diagnosis/logs/line_formats.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::logs {

// Adds up the pauses for garbage collection and late compilation that a server logs between two samples. The ranks of a
// server pause together, so of the pauses that are logged in the same second, only the longest counts.
class HostPauses {
 public:
  // Reads a message without its prefixes. It is quick if the message is about anything else. `time` may be 0.
  void AddLine(std::string_view body, Nanos time);
  // Does the same for a line that has been parsed.
  void Add(LineKind kind, const Figures& figures, Nanos time);

  bool empty() const { return collector_.total == 0 && compilations_ == 0; }
  // Adds the pauses since the previous call to a sample.
  void MoveTo(vitals::Sample& sample);

 private:
  struct Pauses {
    Nanos total = 0, latest_ns = 0, latest_length = 0;
    // Returns whether it is a new pause.
    bool Add(Nanos length, Nanos time);
  };

  Pauses collector_, compiler_;
  int compilations_ = 0;
};

}  // namespace stepscope::logs
