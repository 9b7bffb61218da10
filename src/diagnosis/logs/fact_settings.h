#pragma once

#include "base/core/json_fwd.h"
#include "base/core/pattern.h"
#include "diagnosis/deployment/server.h"

namespace stepscope::logs {

// Adds logged fields to the settings, without keys, prompts and chat templates. A field replaces an earlier value
// unless its name matches `keeps`. The number of settings and the length of each are bounded.
void AddLoggedSettings(Json fields, const Pattern& keeps, deployment::ServerSettings& settings);

}  // namespace stepscope::logs
