#include "diagnosis/results/server_settings.h"

#include <algorithm>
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

}  // namespace stepscope::results
