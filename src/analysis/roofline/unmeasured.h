#pragma once

#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::roofline {

// For each cause, how much time of GEMMs, attention and experts is in no entry, and the remedy. `counted` has one
// flag for each GPU event.
std::vector<std::string> NotesOnUnmeasured(const timeline::Timeline& timeline, const std::vector<bool>& counted);

}  // namespace stepscope::roofline
