#pragma once

#include "trace/kineto/builder.h"

namespace stepscope::kineto {

// Completes `rank.trace`: drops events that lie far outside the recording, orders the rest, and ties each GPU event
// to its launch. Returns how many it dropped.
std::int64_t OrderAndLink(UnlinkedTrace& rank);

}  // namespace stepscope::kineto
