#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::steps {

struct RangeRow {
  std::string name;  // Without trailing key=value words or a step's number.
  std::int64_t count = 0;
  Nanos host = 0;
  Nanos gpu = 0;   // The own time of what was launched inside it.
  Nanos idle = 0;  // For how much of it the device was waiting for the host.
  std::int64_t eager_launches = 0;
  Nanos typical_idle = 0;  // Only in a stage's rows: `idle` in one typical step.
};

// One of the engine's range rules that holds.
struct RangeVerdict {
  const engines::RangeRule* rule = nullptr;
  std::int64_t count = 0;
  Nanos host = 0;
  double share = 0;
  std::map<timeline::Stage, Nanos> idle_per_step;
};

struct Ranges {
  std::vector<RangeRow> rows;  // By host time.
  // A range belongs to the first step that does not end before it starts.
  std::map<timeline::Stage, std::vector<RangeRow>> by_stage;
  std::vector<RangeVerdict> verdicts;
  std::string note;
};

Ranges MeasureRanges(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
