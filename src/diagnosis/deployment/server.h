#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/enum_names.h"
#include "base/core/json_fwd.h"
#include "knowledge/engines/engine.h"
#include "knowledge/llm/files.h"

// A deployment is one or more servers. This describes a server, whichever kind of evidence the description came from.
namespace stepscope::deployment {

enum class ServerRole : std::uint8_t { kUnified, kPrefill, kDecode, kRouter };

constexpr auto NamesOf(ServerRole) {
  using enum ServerRole;
  return std::to_array<Named<ServerRole>>(
      {{kUnified, "unified"}, {kPrefill, "prefill"}, {kDecode, "decode"}, {kRouter, "router"}});
}

struct ServerSettings {
  // Nested keys are joined with dots. Strings have no quotes, and other values are JSON. Secrets and figures about the
  // server's current state are left out.
  std::map<std::string, std::string> values;

  // Returns the value of exactly this key, or an empty string if it is missing or null.
  std::string Value(const std::string& key) const;
  // The same for a setting that an engine's server.toml names, such as "tp", under any engine's key and at any depth.
  std::string Setting(std::string_view name) const;
};

// An empty or null member is not known.
struct Server {
  std::string name;  // Unique within the deployment.
  std::optional<ServerRole> role;
  const engines::Engine* engine = nullptr;
  std::string model;
  std::optional<llm::ConfigFiles> model_config;
  ServerSettings settings;
};

// Fills in the settings, engine, model and role from the JSON that a server reports about itself.
Server DescribeServer(const Json& info);

// Returns the role that the settings give. If they do not mention disaggregation, a server that was seen to run both
// prefill and decode is unified.
std::optional<ServerRole> FindServerRole(const ServerSettings& settings, bool runs_both_stages);

// Returns false if the models' names differ, or if both configs are known and differ.
bool ServeSameModel(const Server& a, const Server& b);

}  // namespace stepscope::deployment
