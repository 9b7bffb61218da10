// A server's settings, as it reports them and as results and profiles store them.
#pragma once

#include <string_view>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// Joins nested keys with dots. Strings lose their quotes, and other values become JSON text. API keys, tokens and the
// server's running state are left out.
Settings FlattenServerInfo(const Json& info);

// Returns whether the setting can differ between launches of one command, as a port or a seed does.
bool ChangesWithEachLaunch(std::string_view key);

}  // namespace stepscope::results
