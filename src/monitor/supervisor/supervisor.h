// Runs the engine as if we were not there.
//
// The supervisor does nothing but pass on output, signals and the exit status. All watching is done by an observer in
// a process of its own, which the supervisor never waits for while the engine runs. So a crash or a hang in a vendor's
// library, or in our own code, costs the measurements and never the engine.
#pragma once

#include <functional>
#include <vector>
#include "base/core/progress.h"
#include "base/os/process.h"

namespace stepscope::supervisor {

struct Launch {
  os::Command command;
  // Runs in the observer's process, with signals blocked, on the socket that ReceiveEvent reads.
  std::function<void(int events)> observe;
  std::vector<int> observer_only;  // Descriptors that the supervisor closes once the observer has them.
  // After an exit that nobody asked for, wait for the observer until it returns or a signal says to stop.
  bool linger = false;
};

// A standard stream that we were started without must not become one of our sockets. Call it before opening any.
void OpenMissingStreams();

// Returns the engine's status as waitpid gives it. Call it once, before any thread exists, and end with ExitLike.
// Throws only where the engine has not started: with status 127 or 126, as from a shell, if the command cannot be run.
// `progress` hears if the observer fails, perhaps in the observer's process, and must last as long as this one.
int Supervise(const Launch& launch, Progress& progress);

// Exits with that status, or dies of that signal.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace stepscope::supervisor
