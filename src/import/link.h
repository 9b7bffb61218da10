#pragma once

#include "import/builder.h"

namespace stepscope::import {

// Completes `rank.trace`: drops events that lie far outside the recording, orders the rest, and ties each GPU event
// to its launch. Returns how many it dropped.
std::int64_t OrderAndLink(UnlinkedTrace& rank);

}  // namespace stepscope::import
