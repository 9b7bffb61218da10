#pragma once

#include <string_view>

#include "trace/timeline/host_time.h"

namespace stepscope::timeline {

// An export writes a host range with this name in place of the steps that it omits.
inline constexpr std::string_view kOmittedSteps = "steps left out of this export";
// Returns those ranges. They count neither as idle time nor as part of any period.
WindowSet OmittedSteps(const model::Trace& trace);

}  // namespace stepscope::timeline
