// Finds the current value of a server's flag, so that a tuning rule can scale it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/server/launch_command.h"

namespace stepscope::tune {

// Returns the flag's entry in the engine's tuning.toml, found by any of its names, or an empty entry.
const engines::TunableFlag& FindTunableFlag(const std::string& flag, const engines::Engine& engine);

// The flag values that a server printed in its log, by each flag's main name.
using LoggedValues = std::map<std::string, std::string>;
LoggedValues ValuesInLog(std::string_view log, const engines::Engine& engine);

// One server's settings, from its launch command, its info routes and its log.
class ServerSettings {
 public:
  // `context` is the maximum number of tokens in a request, or 0 if that is not known.
  ServerSettings(const engines::Engine& engine, const server::Words& command, Json info = {}, LoggedValues logged = {},
                 int context = 0);

  const engines::Engine& engine() const { return engine_; }
  const server::Words& command() const { return command_; }
  int context() const { return context_; }

  // Returns the value that the user gave in the launch command, its config file or an environment variable.
  std::optional<std::string> GivenValue(const std::string& flag) const;
  // Returns the value that the server reports or logs. It is "null" if the server lists the setting without a value.
  std::optional<std::string> ReportedValue(const std::string& flag) const;
  // Returns the number that, passed to the flag, would launch this same server, or nothing if that is not known.
  std::optional<double> CurrentValue(const std::string& flag) const;

  // Returns a setting named in the engine's server.toml. The server's own report wins over its launch command.
  std::optional<std::string> Setting(std::string_view name) const;
  // Both return at least 1.
  double AttentionGroups() const;
  double Replicas() const;

 private:
  // Returns the factor by which the engine reduces the flag's value before it uses and reports it.
  double ReductionFactor(const engines::TunableFlag& tunable) const;
  double Count(std::string_view setting) const;
  bool HasReplicasInsideTensorGroup() const;

  const engines::Engine& engine_;
  server::Words command_;
  server::LaunchCommand parsed_;
  Json info_;
  LoggedValues logged_;
  int context_;
};

}  // namespace stepscope::tune
