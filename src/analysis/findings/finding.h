#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "knowledge/engines/engine.h"

namespace stepscope::findings {

struct Finding {
  // host, sync, range, fusion, layer, roofline, straggler or communication.
  std::string kind;
  std::string title, evidence, action;
  Nanos saving = 0;  // At most, per step. No time is in two findings' savings.
  std::optional<engines::Stage> stage;
  std::size_t trace = 0;             // Its index in the run.
  std::vector<std::string> kernels;  // The trace's own names of those that it is about.
  // Findings of one kind with the same subject, if it is not empty, are one matter in several stages.
  std::string subject;
};

}  // namespace stepscope::findings
