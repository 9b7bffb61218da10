#pragma once

#include "base/metrics/store.h"
#include "diagnosis/deployment/server.h"

namespace stepscope::vitals {

// Adds what the stored series say of the server's engine, model, settings, limits, memory and start-up. Whatever the
// server already has is kept.
void AddServerFacts(const metrics::Store& store, deployment::Server& server);

}  // namespace stepscope::vitals
