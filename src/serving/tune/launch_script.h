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
#include "serving/server/launch_line.h"

namespace stepscope::tune {

// No trial through this script can be trusted, so the search ends.
class FlagsNotPassed : public InputError {
 public:
  using InputError::InputError;
};

class LaunchScript {
 public:
  // `command` is running as a descendant of ours, and its server is ready on `port`.
  LaunchScript(const os::Command& command, const engines::Engine& engine, int port, const secrets::Redactor& redactor);

  // Where it is false, nothing can be checked.
  bool shows_server() const { return !servers_.empty(); }
  // The server's words that are not the command's, with its file of options read. They are redacted.
  const server::Words& own_words() const { return own_words_; }

  // Both take the own_words() of a launch without the change, since a script may pass a value on under another name.
  // Throws FlagsNotPassed.
  void RequireFlags(const engines::Change& change, const server::Words& words_before) const;
  // The reason why one of its variables did not arrive; empty where all did.
  std::string LostVariable(const engines::Change& change, const server::Words& words_before) const;

 private:
  struct ServerProcess {
    server::LaunchLine line;
    server::Words environment;  // As NAME=value.
  };

  void FindServers(int port);
  void FindOwnWords();
  bool Arrived(const server::FlagUse& use, const server::Words& words_before) const;

  const os::Command& command_;
  const engines::Engine& engine_;
  const secrets::Redactor& redactor_;
  const server::LaunchLine line_;
  std::vector<ServerProcess> servers_;  // The one on our port first.
  server::Words own_words_;
};

}  // namespace stepscope::tune
