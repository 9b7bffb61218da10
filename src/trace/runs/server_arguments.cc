#include "trace/runs/server_arguments.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/files.h"
#include "base/core/json.h"
#include "diagnosis/results/server_settings.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::runs {
namespace {

constexpr std::uintmax_t kLargestFile = 16 << 20;

}  // namespace

std::string ServerArguments::Value(const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() || found->second == "null" ? "" : found->second;
}

std::string ServerArguments::Setting(std::string_view name) const {
  const std::string* best = nullptr;  // The least nested, since a draft model has the same keys.
  for (const engines::Engine& any : engines::AllEngines()) {
    const auto source = any.server.settings.find(name);
    if (source == any.server.settings.end()) continue;
    for (const auto& [key, value] : values) {
      const bool is_it = std::ranges::count(source->second.keys, key.substr(key.rfind('.') + 1)) > 0;
      if (is_it && (best == nullptr || std::ranges::count(key, '.') < std::ranges::count(*best, '.'))) best = &key;
    }
  }
  return best != nullptr ? Value(*best) : "";
}

ServerArguments ReadServerArguments(const std::filesystem::path& path, Warnings& warnings) {
  ServerArguments arguments;
  Json json;
  try {
    json = ParsePythonJson(std::filesystem::file_size(path) <= kLargestFile ? ReadFile(path) : "");
  } catch (const std::runtime_error&) {
    json = nullptr;
  }
  if (!json.is_object()) {
    warnings.push_back(Damage("unreadable_file", path.string() + " is not a readable JSON object, and was ignored."));
    return arguments;
  }
  arguments.values = results::FlattenServerInfo(json);
  for (const engines::Engine& engine : engines::AllEngines()) {
    for (const std::string& key : engine.trace.model_keys) {
      if (arguments.model.empty()) arguments.model = arguments.Value(key);
    }
    const auto tells = [&](const auto& entry) { return engine.trace.argument_keys.FoundIn(entry.first); };
    if (std::any_of(arguments.values.begin(), arguments.values.end(), tells)) arguments.engine = &engine;
  }
  if (const engines::Engine* stated = engines::FindTracedEngine(arguments.Value("engine"))) arguments.engine = stated;
  return arguments;
}

}  // namespace stepscope::runs
