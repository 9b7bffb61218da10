#include "diagnosis/results/server_settings.h"

#include <algorithm>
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
  // An engine either lists all of its settings, or only the few that were given. In the second case, a key that one
  // side lacks was added to the command or removed from it.
  constexpr std::size_t kFullList = 100;
  const bool lists_all = std::min(before.size(), after.size()) >= kFullList;
  std::vector<SettingChange> changes = CompareSettings(before, after);
  std::erase_if(changes, [&](const SettingChange& change) {
    if (ChangesWithEachLaunch(change.key)) return true;
    // A group of settings that is off is a single null.
    const std::string group = change.key.substr(0, change.key.rfind('.'));
    return lists_all && !(change.before && change.after) && !(change.before ? after : before).contains(group);
  });
  return changes;
}

}  // namespace stepscope::results
