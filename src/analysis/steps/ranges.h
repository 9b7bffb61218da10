#pragma once

#include <map>
#include <string>
#include <vector>

#include "knowledge/engines/trace_traits.h"
#include "trace/timeline/timeline.h"

namespace stepscope::steps {

struct RangeRow {
  std::string name;  // Without trailing key=value words or a step's number.
  std::int64_t count = 0;
  Nanos host = 0;
  Nanos gpu = 0;   // The own time of the kernels launched inside it.
  Nanos idle = 0;  // The part of it in which the device was waiting for the host.
  std::int64_t eager_launches = 0;
  Nanos typical_idle = 0;  // The `idle` time in one typical step. It is set only in a stage's rows.
};

// One of the engine's range rules that applies to this trace.
struct RangeRuleMatch {
  const engines::RangeRule* rule = nullptr;
  std::int64_t count = 0;
  Nanos host = 0;
  double share = 0;
  std::map<timeline::Stage, Nanos> idle_per_step;
};

struct Ranges {
  std::vector<RangeRow> rows;  // Sorted by host time.
  // A range belongs to the first step that does not end before it starts.
  std::map<timeline::Stage, std::vector<RangeRow>> by_stage;
  std::vector<RangeRuleMatch> rule_matches;
  std::string note;
};

Ranges MeasureRanges(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
