#include "base/os/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/core/temporary.h"

namespace stepscope::os {
namespace {

// This is null when a signal should end the program.
std::atomic<Progress*> to_cancel;

void OnInterrupt(int signal) {
  Progress* progress = to_cancel.exchange(nullptr);
  if (progress != nullptr) return progress->Cancel(signal);
  TemporaryPath::RemoveAll();
  _exit(128 + signal);
}

}  // namespace

InterruptScope::InterruptScope(Progress& progress) {
  to_cancel = &progress;
  struct sigaction action {};
  action.sa_handler = OnInterrupt;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

InterruptScope::~InterruptScope() { to_cancel = nullptr; }

}  // namespace stepscope::os
