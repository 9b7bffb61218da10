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
  // For processes that have work to finish on SIGTERM. A parent that sees one child die may kill the others, so each
  // process is suspended until its children have ended, and only then gets its own SIGTERM.
  kChildrenFirst,
};

// A command in a process group of its own, which cannot outlive us.
//
// Its parent is a keeper: a companion that adopts whatever the command orphans. When the lifeline closes, because we
// ask or because we died, the keeper sends SIGTERM to all its descendants, and SIGKILL once the grace is over. So
// there is one way of stopping, it reaches workers that left the group, and it can touch no stranger.
class Child {
 public:
  // Throws InputError where the program cannot be run.
  Child(const Command& command, std::chrono::milliseconds grace, StopOrder order = StopOrder::kAllAtOnce);

  // Its standard output and standard error, together.
  int output() const { return output_.read; }
  // Such as "exited with status 1". Nothing while it runs, or has succeeded and left processes running.
  const std::optional<std::string>& Ending();
  // The command and its descendants, also those that lost their parent. Only before Stop().
  std::set<int> Processes() const;
  // Returns once all its processes are gone, or false where some could not be killed.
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
