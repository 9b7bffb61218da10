#pragma once

#include <vector>

#include "diagnosis/requests/record.h"

namespace stepscope::requests {

// A reply with more pauses keeps only the longest.
inline constexpr std::size_t kMaxPauses = 32;

// Takes every gap between two chunks of a reply, in order. Sets the record's usual and longest gaps, and keeps the gaps
// that stand out as its pauses, which are all that is needed to explain a slow reply.
void KeepPauses(std::vector<Pause> gaps, Record& record);

}  // namespace stepscope::requests
