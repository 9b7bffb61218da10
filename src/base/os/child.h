#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "base/os/guard.h"
#include "base/os/process.h"

namespace stepscope::os {

enum class StopOrder : std::uint8_t {
  kAllAtOnce,
  // This is for processes that have work to finish on SIGTERM. A parent that sees one child die may kill the others, so
  // each process is suspended until its children have ended, and only then gets its own SIGTERM.
  kChildrenFirst,
};

// Runs a command in its own process group, and makes sure that it cannot outlive us.
//
// The command's parent is a Companion, the keeper, which adopts any process that the command orphans. When we ask the
// keeper to stop, or when we die, it sends SIGTERM to all its descendants, and SIGKILL after the grace period. This
// reaches workers that left the process group, and can never signal an unrelated process.
class Child {
 public:
  // Throws InputError where the program cannot be run.
  Child(const Command& command, std::chrono::milliseconds grace, StopOrder order = StopOrder::kAllAtOnce);

  // Returns the descriptor from which its standard output and standard error are read.
  int output() const { return output_.read; }
  // Returns a text such as "exited with status 1". Returns nothing while the command runs, or if it succeeded and left
  // processes running.
  const std::optional<std::string>& ExitDescription();
  // Returns the command and its descendants, including orphans. It must not be called after Stop().
  std::set<int> Processes() const;
  // Waits until all its processes are gone. Returns false if some could not be killed.
  bool Stop() { return keeper_.Release(); }

 private:
  struct Pipe {
    Pipe();
    ~Pipe();
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;
    void CloseWriteEnd();

    int read = -1;
    int write = -1;
  };

  Pipe output_;
  Pipe exec_error_;  // Carries an errno, or closes once the program runs.
  Pipe status_;      // Carries a wait status.
  Companion keeper_;
  std::optional<std::string> ending_;
};

}  // namespace stepscope::os
