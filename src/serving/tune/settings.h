// The present values of a server's flags, which a move scales.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/server/launch_line.h"

namespace stepscope::tune {

// The entry of a flag in the engine's tuning.toml, under any of its names. An empty one where it has none.
const engines::Knob& KnobNamed(const std::string& flag, const engines::Engine& engine);

// The values that a server's log gives, by the flag's usual name.
using LoggedValues = std::map<std::string, std::string>;
LoggedValues ValuesInLog(std::string_view log, const engines::Engine& engine);

// A server as it was launched, and as it describes itself.
class Settings {
 public:
  // `context` is the most tokens that it takes in a request; 0 is not known.
  Settings(const engines::Engine& engine, const server::Words& command, Json info = {}, LoggedValues logged = {},
           int context = 0);

  const engines::Engine& engine() const { return engine_; }
  const server::Words& command() const { return command_; }
  int context() const { return context_; }

  // What the user gave: on the line, in its file of options, or in a variable.
  std::optional<std::string> Given(const std::string& flag) const;
  // What the server says that the flag came to; "null" where it names the setting with no value.
  std::optional<std::string> Reported(const std::string& flag) const;
  // The number which, given as the flag, would launch this same server. Nothing where that is not known.
  std::optional<double> Number(const std::string& flag) const;

  // A setting of the engine's server.toml: what the server says, else what its line does.
  std::optional<std::string> Setting(std::string_view name) const;
  // Both are at least 1.
  double AttentionGroups() const;
  double Replicas() const;

 private:
  // The share of a flag's value that the engine keeps.
  double KeptShare(const engines::Knob& knob) const;
  double Count(std::string_view setting) const;
  bool HasReplicasInsideTensorGroup() const;

  const engines::Engine& engine_;
  server::Words command_;
  server::LaunchLine line_;
  Json info_;
  LoggedValues logged_;
  int context_;
};

}  // namespace stepscope::tune
