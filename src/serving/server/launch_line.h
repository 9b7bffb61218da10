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

// A server's command line, read for what it says about the server. It sees through wrappers such as `env`,
// `docker run` and `sh -c`, and reads the file of options that the line names.
class LaunchLine {
 public:
  // `assumed` is the engine where the words name none, as when they run a script. Relative paths start at `folder`.
  explicit LaunchLine(const Words& words, const engines::Engine* assumed = nullptr,
                      const std::filesystem::path& folder = {});

  // Null where it is not known.
  const engines::Engine* engine() const { return engine_; }
  bool names_engine() const { return names_engine_; }
  // Whether words added at the end would reach the engine. They would not inside `sh -c`.
  bool takes_more_flags() const { return takes_more_flags_; }
  // Where the engine's own words begin; 0 where the words name no engine and no container.
  std::size_t first() const { return first_; }
  const std::optional<ContainerRun>& container() const { return container_; }

  // The engine's flags: those of its file of options, and then the line's.
  const std::vector<FlagUse>& flags() const { return flags_; }
  // The engine's words before its first flag, such as its program and the model.
  Words Positionals() const;
  // The flags that its file of options stands for. They may hold keys.
  const Words& config_flags() const { return config_flags_; }
  // A sentence that says why that file was not read. Empty where it was, or where the line names none.
  const std::string& config_problem() const { return config_problem_; }

  // The port of this machine at which the server is reached: the flag's, else the engine's default, or the one that
  // its container publishes for that. 0 where it is not known.
  int Port() const;
  // This machine's port for one that the engine listens on; 0 where its container publishes none.
  int HostPort(int inner_port) const;
  // The port as the engine sees it.
  int InnerPort() const;
  // Where a client on this machine reaches the server. Empty where the port is not known.
  std::string Url() const;
  // The reason for an empty Url(), with its remedy.
  std::string WhyNoUrl() const;

  // ValueOfFlag() of the line, and else of its file of options.
  std::optional<std::string> Flag(const Words& names) const { return ValueOfFlag(flags_, names); }
  // A variable that the line sets, or that the server gets from our environment.
  std::optional<std::string> Variable(const std::string& name) const;
  // A setting of the engine's server.toml: from a flag, else from a variable.
  std::optional<std::string> Setting(std::string_view name) const;
  // One that the server will accept; empty where it is given none.
  std::string ApiKey() const;

 private:
  void FindEngine();
  void ReadConfig(const std::filesystem::path& folder);
  std::optional<ContainerRun::Address> Address() const;

  Words words_;  // With scripts split up.
  std::size_t first_ = 0;
  const engines::Engine* engine_ = nullptr;
  bool names_engine_ = false;
  bool takes_more_flags_ = false;
  std::optional<ContainerRun> container_;
  Words config_flags_;
  std::string config_problem_;
  std::vector<FlagUse> flags_;
};

}  // namespace stepscope::server
