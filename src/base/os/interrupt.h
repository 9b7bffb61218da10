#pragma once

#include <chrono>

#include "base/core/error.h"

// Turns Ctrl-C into an exception, so that destructors do the cleaning up.
namespace stepscope::os {

// The exit status is 128 plus the signal, as a shell would report it.
class Interrupted : public Error {
 public:
  explicit Interrupted(int signal) : Error(static_cast<ExitStatus>(128 + signal), "interrupted.") {}
};

// From now on the first SIGINT, SIGTERM or SIGHUP is only noted, and a second one ends the program at once.
void CatchInterrupts();
// For work that has nothing to clean up: the next signal ends the program. Throws for one that has come.
void ReleaseInterrupts();
bool InterruptPending();
// Throws once for each signal, so that the cleaning up may itself wait and send requests.
void ThrowIfInterrupted();
// Ends early, by throwing, on an interrupt.
void Pause(std::chrono::milliseconds duration);

}  // namespace stepscope::os
