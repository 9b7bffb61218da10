// Runs the engine so that it behaves as it would without the wrapper.
//
// The supervisor only passes on output, signals and the exit status. All monitoring is done by an observer in a
// separate process, which the supervisor never waits for while the engine runs. A crash or a hang in a vendor's
// library, or in our own code, therefore costs the measurements but never the engine.
#pragma once

#include <functional>
#include <vector>
#include "base/core/progress.h"
#include "base/os/process.h"

namespace stepscope::supervisor {

struct Launch {
  os::Command command;
  // This runs in the observer's process, with signals blocked. It is given the socket for ReceiveEvent.
  std::function<void(int events)> observe;
  std::vector<int> observer_only;  // Descriptors that the supervisor closes once the observer has them.
  // After an exit that nobody asked for, wait for the observer until it returns or a signal says to stop.
  bool linger = false;
};

// Opens /dev/null for any standard stream that is closed, so that no socket takes its number. Call it first.
void OpenMissingStreams();

// Returns the engine's status as waitpid gives it. Call it once, before any thread exists, and end with ExitLike. It
// throws only if the engine has not started, with a shell's status of 127 or 126 if the command cannot be run.
// `progress` is warned if the observer fails, and must last as long as the process.
int Supervise(const Launch& launch, Progress& progress);

// Exits with that status, or dies of that signal.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace stepscope::supervisor
