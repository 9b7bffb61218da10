#pragma once

#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::steps {

struct RangeRow {
  std::string name;  // Without trailing key=value words or a step's number.
  std::int64_t count = 0;
  Nanos host = 0;
  Nanos gpu = 0;   // The sum of what was launched inside it.
  Nanos idle = 0;  // For how much of it the device was waiting for the host.
  std::int64_t eager_launches = 0;
};

// One of the engine's range rules that holds.
struct RangeVerdict {
  const engines::RangeRule* rule = nullptr;
  std::int64_t count = 0;
  Nanos host = 0, idle = 0;
  double share = 0;
};

struct Ranges {
  std::vector<RangeRow> rows;  // By host time.
  std::vector<RangeVerdict> verdicts;
  std::string note;
};

Ranges MeasureRanges(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
