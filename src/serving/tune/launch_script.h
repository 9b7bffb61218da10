// Checks that a change reached the server behind a launch script, by reading the command line and the environment of
// the processes that the script started.
#pragma once

#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "knowledge/engines/change.h"
#include "knowledge/engines/engine.h"
#include "serving/server/launch_command.h"

namespace stepscope::tune {

// Ends the search, because no trial through this script can be trusted.
class FlagsNotPassed : public InputError {
 public:
  using InputError::InputError;
};

class LaunchScript {
 public:
  // `command` must be running as a descendant of this process, and its server must be ready on `port`.
  LaunchScript(const os::Command& command, const engines::Engine& engine, int port, const secrets::Redactor& redactor);

  // Nothing can be checked if the server's process was not found.
  bool shows_server() const { return !servers_.empty(); }
  // Returns the arguments that the script added, including those from a config file, with API keys redacted.
  const server::Words& own_words() const { return own_words_; }

  // Both take the own_words() of a launch without the change, because a script may pass a value on under another name.
  // RequireFlags() throws FlagsNotPassed.
  void RequireFlags(const engines::Change& change, const server::Words& words_before) const;
  // Returns a sentence about a variable that did not reach the server, or an empty string if all did.
  std::string FindLostVariable(const engines::Change& change, const server::Words& words_before) const;

 private:
  struct ServerProcess {
    server::LaunchCommand parsed;
    server::Words environment;  // As NAME=value.
  };

  void FindServers(int port);
  void FindOwnWords();
  bool ReachedServer(const server::FlagUse& use, const server::Words& words_before) const;

  const os::Command& command_;
  const engines::Engine& engine_;
  const secrets::Redactor& redactor_;
  const server::LaunchCommand parsed_;
  std::vector<ServerProcess> servers_;  // The process that listens on the port comes first.
  server::Words own_words_;
};

}  // namespace stepscope::tune
