#include "diagnosis/results/server_settings.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>

#include "base/core/pattern.h"
#include "base/secrets/redactor.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::results {
namespace {

bool IsSecretOrState(const std::string& key) {
  return secrets::MayNameSecret(key) || std::ranges::any_of(engines::AllEngines(), [&](const engines::Engine& engine) {
           return std::ranges::count(engine.trace.state_keys, key) > 0;
         });
}

void Flatten(const Json& object, const std::string& prefix, Settings& values) {
  for (const auto& [key, value] : object.items()) {
    if (IsSecretOrState(key)) continue;
    if (value.is_object()) {
      Flatten(value, prefix + key + '.', values);
    } else {
      // A list may be a command line, and a string may hold one.
      const Json safe = secrets::Redactor().Value(value);
      values[prefix + key] = safe.is_string() ? safe.get<std::string>() : DumpJson(safe, -1);
    }
  }
}

// Counts the settings directly in a group, whose name is empty or ends in a dot.
std::ptrdiff_t CountInGroup(const Settings& settings, std::string_view group) {
  return std::ranges::count_if(settings, [&](const auto& entry) {
    return entry.first.starts_with(group) && entry.first.find('.', group.size()) == std::string::npos;
  });
}

// An engine lists either all the settings of a group, or only the few that were given. A key that only one side has is
// of another version in the first case, and was added to the command or removed from it in the second.
bool IsOfOneVersion(std::string_view key, const Settings& own, const Settings& other) {
  constexpr std::ptrdiff_t kAllAtTop = 100, kAllInGroup = 8;
  const std::string_view group = key.substr(0, key.rfind('.') + 1);
  if (group.empty()) return CountInGroup(own, group) >= kAllAtTop;
  return std::min(CountInGroup(own, group), CountInGroup(other, group)) >= kAllInGroup;
}

}  // namespace

Settings FlattenServerInfo(const Json& info) {
  Settings values;
  if (info.is_object()) Flatten(info, "", values);
  return values;
}

bool ChangesWithEachLaunch(std::string_view key) {
  // The launch command contains the port, and its flags have their own keys. The cache size depends on free memory.
  static const Pattern kOfOneLaunch(
      R"((^|[._])(ports?|seed|host|addr|dir|pid|id|time|timings?|ipc_name|num_gpu_blocks)($|\.)|startup)"
      R"(|(^|\.)(launch_command|max_total_num_tokens|max_req_(input_)?len)$)");
  return kOfOneLaunch.FoundIn(key);
}

std::vector<SettingChange> CompareSettings(const Settings& before, const Settings& after) {
  std::map<std::string, SettingChange> all;
  for (const auto& [key, value] : before) all[key].before = value;
  for (const auto& [key, value] : after) all[key].after = value;
  std::vector<SettingChange> changes;
  for (const auto& [key, each] : all) {
    if (each.before.value_or("null") != each.after.value_or("null")) changes.push_back({key, each.before, each.after});
  }
  return changes;
}

std::vector<SettingChange> CompareLaunches(const Settings& before, const Settings& after) {
  std::vector<SettingChange> changes = CompareSettings(before, after);
  std::erase_if(changes, [&](const SettingChange& change) {
    if (ChangesWithEachLaunch(change.key)) return true;
    if (change.before && change.after) return false;
    return change.before ? IsOfOneVersion(change.key, before, after) : IsOfOneVersion(change.key, after, before);
  });
  return changes;
}

}  // namespace stepscope::results
