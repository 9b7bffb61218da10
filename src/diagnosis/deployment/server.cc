#include "diagnosis/deployment/server.h"

#include <algorithm>

#include "base/core/resources.h"
#include "base/core/toml_reader.h"
#include "diagnosis/results/server_settings.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::deployment {

std::string ServerSettings::Value(const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() || found->second == "null" ? "" : found->second;
}

std::string ServerSettings::Setting(std::string_view name) const {
  const std::string* best = nullptr;  // The least nested key wins, because a draft model has the same keys.
  for (const engines::Engine& engine : engines::AllEngines()) {
    const auto source = engine.server.settings.find(name);
    if (source == engine.server.settings.end()) continue;
    for (const auto& entry : values) {
      const std::string& key = entry.first;
      const auto is_last_part = [&](const std::string& part) {
        return key.ends_with(part) && (key.size() == part.size() || key[key.size() - part.size() - 1] == '.');
      };
      const bool matches = std::ranges::any_of(source->second.keys, is_last_part);
      if (matches && (best == nullptr || std::ranges::count(key, '.') < std::ranges::count(*best, '.'))) best = &key;
    }
  }
  return best != nullptr ? Value(*best) : "";
}

bool ServerSettings::Matches(const Pattern& pattern) const {
  std::string line;
  const auto matches = [&](const auto& entry) {
    return pattern.FoundIn(line.assign(entry.first).append(1, '=').append(entry.second));
  };
  return !pattern.empty() && std::ranges::any_of(values, matches);
}

Server DescribeServer(const Json& info) {
  Server server{.settings = {results::FlattenServerInfo(info)}};
  for (const engines::Engine& engine : engines::AllEngines()) {
    for (const std::string& key : engine.trace.model_keys) {
      if (server.model.empty()) server.model = server.settings.Value(key);
    }
    const auto is_engine_key = [&](const auto& entry) { return engine.trace.argument_keys.FoundIn(entry.first); };
    if (std::ranges::any_of(server.settings.values, is_engine_key)) server.engine = &engine;
  }
  if (const auto* stated = engines::FindTracedEngine(server.settings.Value("engine"))) server.engine = stated;
  server.role = FindServerRole(server.settings, false);
  return server;
}

std::optional<ServerRole> FindServerRole(const ServerSettings& settings, bool runs_both_stages) {
  static const std::map<std::string, Pattern> patterns = [] {
    std::map<std::string, Pattern> read;
    TableReader::Parse({"server_roles.toml", ResourceContent("server_roles.toml")}, [&](const TableReader& table) {
      for (const char* key : {"unified", "prefill", "decode", "ambiguous"})
        read[key] = table.Expression(key, Pattern::Case::kSensitive);
    });
    return read;
  }();
  for (const auto& [role, pattern] : patterns) {
    if (settings.Matches(pattern)) return ParseEnum<ServerRole>(role);
  }
  return runs_both_stages ? std::optional(ServerRole::kUnified) : std::nullopt;
}

bool ServeSameModel(const Server& a, const Server& b) {
  return a.model == b.model && (!a.model_config || !b.model_config || a.model_config->config == b.model_config->config);
}

}  // namespace stepscope::deployment
