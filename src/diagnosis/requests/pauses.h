#pragma once

#include <vector>

#include "diagnosis/requests/record.h"

namespace stepscope::requests {

// Takes every gap between two chunks of a reply, in order. Sets the record's usual and longest gaps, and keeps the gaps
// that stand out as its pauses, which are all that is needed to explain a slow reply.
void KeepPauses(std::vector<Pause> gaps, Record& record);

}  // namespace stepscope::requests
