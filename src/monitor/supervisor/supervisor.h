// Runs the engine as if we were not there.
//
// The supervisor does nothing but pass on output, signals and the exit status. All watching is done by an observer in
// a process of its own, which the supervisor never waits for while the engine runs. So a crash or a hang in a vendor's
// library, or in our own code, costs the measurements and never the engine.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::supervisor {

struct Launch {
  std::vector<std::string> words;
  std::vector<std::pair<std::string, std::string>> variables;  // Added to our environment.
  // Runs in the observer's process, with signals blocked, on the socket that ReceiveEvent reads.
  std::function<void(int events)> observe;
  std::vector<int> observer_only;  // Descriptors that the supervisor closes once the observer has them.
  // After an exit that nobody asked for, wait for the observer until it returns or a signal says to stop.
  bool linger = false;
};

// Returns the engine's status as waitpid gives it: 127 or 126, as from a shell, if it could not be started. Call it
// once, before any thread exists, and end with ExitLike. Throws EnvironmentError only before the engine starts.
int Supervise(const Launch& launch);

// Exits with that status, or dies of that signal.
[[noreturn]] void ExitLike(int wait_status);

// "exited with status 3", "was killed by SIGKILL"
std::string DescribeExit(int wait_status);

}  // namespace stepscope::supervisor
