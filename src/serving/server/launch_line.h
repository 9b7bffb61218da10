#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/engines/engine.h"

namespace stepscope::server {

// A server's command line, read for what it says about the server. It sees through wrappers such as `env`,
// `docker run` and `sh -c`.
class LaunchLine {
 public:
  // `assumed` is the engine where the words name none, as when they run a script.
  explicit LaunchLine(const std::vector<std::string>& words, const engines::Engine* assumed = nullptr);

  // Null where it is not known.
  const engines::Engine* engine() const { return engine_; }
  bool names_engine() const { return names_engine_; }
  // Whether words added at the end would reach the engine. They would not inside `sh -c`.
  bool takes_more_flags() const { return takes_more_flags_; }
  // Where the engine's own words begin; 0 where the words name no engine.
  std::size_t first() const { return first_; }

  // From the flags, else the engine's default; 0 where neither is known.
  int Port() const;
  // Where a client on this machine reaches the server. Empty where the port is not known.
  std::string Url() const;

  // The value of the last of these flags, or "" for one that has none. As in the engines' parsers, "--a=b" is
  // "--a b" and "_" in a name is "-". "--a.b" also finds the field b in a JSON value of --a.
  std::optional<std::string> Flag(const std::vector<std::string>& names) const;
  // A setting of the engine's server.toml: from a flag, else from a variable that the line or our environment sets.
  std::optional<std::string> Setting(std::string_view name) const;
  // One that the server will accept; empty where it is given none.
  std::string ApiKey() const;

 private:
  std::vector<std::string> words_;  // With scripts split up.
  std::size_t first_ = 0;           // Where the engine's own words begin.
  const engines::Engine* engine_ = nullptr;
  bool names_engine_ = false;
  bool takes_more_flags_ = false;
};

bool LooksLikeFlag(const std::string& word);
// The flag in "--a_b" or "--a-b=c", as "--a-b".
std::string FlagName(const std::string& word);
// Splits as a shell does, at blanks and operators, and removes quotes. Nothing is expanded.
std::vector<std::string> ShellWords(std::string_view script);
// Without the blanks and the plus sign that Python takes before a number.
std::string_view NumberText(std::string_view setting);
// As it would be typed in a shell.
std::string ShellLine(const std::vector<std::string>& words);
// The place of "run" in `docker run` or `podman run`; the end where the words start no container.
std::vector<std::string>::const_iterator FindContainerRun(const std::vector<std::string>& words);

}  // namespace stepscope::server
