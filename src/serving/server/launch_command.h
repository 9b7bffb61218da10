#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/engines/engine.h"
#include "serving/server/container_run.h"
#include "serving/server/flags.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

// Parses the command that launches a server, to find its engine, address and settings. It looks inside wrappers such as
// `env`, `docker run` and `sh -c`, and reads the config file that the command names.
class LaunchCommand {
 public:
  // `assumed` is used if the words name no engine, as when they run a script. Relative paths start at `folder`.
  explicit LaunchCommand(const Words& words, const engines::Engine* assumed = nullptr,
                         const std::filesystem::path& folder = {});

  const Words& typed() const { return typed_; }
  // Returns null if the engine is not known.
  const engines::Engine* engine() const { return engine_; }
  bool names_engine() const { return names_engine_; }
  // Returns whether flags added at the end would reach the engine. They would not inside `sh -c`.
  bool takes_more_flags() const { return takes_more_flags_; }
  // Returns the index at which the engine's own words begin, or 0 if the words name no engine and no container.
  std::size_t first() const { return first_; }
  const std::optional<ContainerRun>& container() const { return container_; }

  // Returns the flags from the config file, followed by those on the command line.
  const std::vector<FlagUse>& flags() const { return flags_; }
  // Returns the engine's words before its first flag, such as its program and the model.
  Words Positionals() const;
  // Returns the config file's options as flags. They may hold API keys.
  const Words& config_flags() const { return config_flags_; }
  // Returns a sentence that says why the config file was not read. It is empty if there was no such problem.
  const std::string& config_problem() const { return config_problem_; }

  // Returns the server's port on this machine, or 0 if it is not known. That is InnerPort(), or for a container the
  // port that is published for it.
  int Port() const;
  // Returns this machine's port for one that the engine listens on, or 0 if its container does not publish it.
  int HostPort(int inner_port) const;
  // Returns the port as the engine sees it: the value of its flag, or else its default.
  int InnerPort() const;
  // Returns the URL for a client on this machine, or an empty string if the port is not known.
  std::string Url() const;
  // Returns an error message, with the remedy, for an empty Url().
  std::string ExplainMissingUrl() const;

  // The command line overrides the config file.
  std::optional<std::string> Flag(const Words& names) const { return ValueOfFlag(flags_, names); }
  // Returns a variable that the command sets, or that the server inherits from our environment.
  std::optional<std::string> Variable(const std::string& name) const;
  // Returns a setting named in the engine's server.toml, from a flag or else from a variable.
  std::optional<std::string> Setting(std::string_view name) const;
  // Returns a key that the server will accept, or an empty string if it is given none.
  std::string ApiKey() const;

 private:
  void FindEngine();
  void ReadConfig(const std::filesystem::path& folder);
  std::optional<ContainerRun::Address> Address() const;

  Words typed_;
  Words words_;  // The same, but with the script of `sh -c` split into words.
  std::size_t first_ = 0;
  const engines::Engine* engine_ = nullptr;
  bool names_engine_ = false;
  bool takes_more_flags_ = true;
  std::optional<ContainerRun> container_;
  Words config_flags_;
  std::string config_problem_;
  std::vector<FlagUse> flags_;
};

}  // namespace stepscope::server
