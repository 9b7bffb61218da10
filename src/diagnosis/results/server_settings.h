// A server's settings, as it reports them and as results and profiles store them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// Joins nested keys with dots. Strings lose their quotes, and other values become JSON text. API keys, tokens and the
// server's running state are left out.
Settings FlattenServerInfo(const Json& info);

// Returns whether the setting can differ between launches of one command, as a port or a seed does.
bool ChangesWithEachLaunch(std::string_view key);

struct SettingChange {
  std::string key;
  std::optional<std::string> before, after;  // A side that lacks the key has no value.
};

// Lists the settings that differ, where a missing one equals null. API keys and tokens have already been removed, so a
// change to one is not listed.
std::vector<SettingChange> CompareSettings(const Settings& before, const Settings& after);

// The same, without the settings that change with each launch, and those that only one version of the engine has.
std::vector<SettingChange> CompareLaunches(const Settings& before, const Settings& after);

}  // namespace stepscope::results
