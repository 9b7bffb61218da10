// A server's settings, as it reports them and as results and profiles store them.
#pragma once

#include <string_view>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// Nested keys are joined with dots. Strings stand without quotes, and other values as JSON. Keys, tokens and figures of
// the server's state are left out.
Settings FlattenServerInfo(const Json& info);

// Whether each launch of one command line may give this setting another value, as with a port or a seed.
bool ChangesWithEachLaunch(std::string_view key);

}  // namespace stepscope::results
