#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/json_fwd.h"
#include "base/core/pattern.h"
#include "base/core/units.h"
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
  // Returns whether the pattern is found in any setting, written as "key=value".
  bool Matches(const Pattern& pattern) const;
};

// The limits that are in force, which can differ from the settings that asked for them. Each is for one scheduler.
struct Limits {
  std::optional<std::int64_t> max_running;
  std::optional<std::int64_t> kv_tokens;
  std::optional<std::int64_t> prefill_tokens;  // The most prompt tokens in one step.
  std::optional<std::int64_t> context;         // The most tokens in one request.
  std::optional<std::int64_t>
      max_graph_batch;  // The most tokens in a decode step that runs as a graph. 0 without graphs.
  int schedulers = 1;   // There is one for each data-parallel rank.
};

// The time from a server's first line of output until it was ready.
struct Startup {
  struct Part {
    std::string part;  // Such as "weights", "compile", "graphs" or "not_logged".
    Nanos time = 0;
  };
  std::optional<Nanos> total;  // If it is known, the parts add up to it.
  std::vector<Part> parts;     // In the order in which they ran.
};

struct MemoryPart {
  std::string part;  // Such as "weights", "kv_cache", "graphs" or "free".
  std::int64_t bytes = 0;
};

// An empty or null member is not known.
struct Server {
  std::string name;  // Unique within the deployment.
  std::optional<ServerRole> role;
  const engines::Engine* engine = nullptr;
  std::string model;
  std::optional<llm::ConfigFiles> model_config;
  ServerSettings settings;
  std::string version;  // The engine's.
  std::string gpu;      // The GPU's name.
  bool on_cpu = false;  // It is known to run without a GPU.
  Limits limits;
  Startup startup;
  std::vector<MemoryPart> memory;  // Of one rank.
};

// Fills in the settings, engine, model and role from the JSON that a server reports about itself.
Server DescribeServer(const Json& info);

// Returns the role that the settings give. If they do not mention disaggregation, a server that was seen to run both
// prefill and decode is unified.
std::optional<ServerRole> FindServerRole(const ServerSettings& settings, bool runs_both_stages);

// Returns whether the settings say that the server keeps no prefixes.
inline bool HasNoPrefixCache(const ServerSettings& settings) {
  return settings.Setting("prefix_cache_off") == "true" || settings.Setting("prefix_cache_on") == "false";
}

// Returns false if the models' names differ, or if both configs are known and differ.
bool ServeSameModel(const Server& a, const Server& b);

}  // namespace stepscope::deployment
