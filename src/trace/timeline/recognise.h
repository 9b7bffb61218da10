#pragma once

#include "trace/timeline/build.h"

namespace stepscope::timeline {

// Sets `engine` and `engine_evidence`: by markers, else Python frames, else operators, else the hints.
void RecogniseEngine(Timeline& timeline, const Hints& hints);

}  // namespace stepscope::timeline
