#pragma once

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Fills `warnings`: what the file lacks, and which of its times are in doubt.
void AddWarnings(Timeline& timeline);

}  // namespace stepscope::timeline
