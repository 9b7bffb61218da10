#include "base/os/interrupt.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace stepscope::os {
namespace {

std::atomic<int> pending_signal;
std::atomic<bool> interrupted_before;

void NoteSignal(int signal) {
  if (interrupted_before.exchange(true)) _exit(128 + signal);
  pending_signal = signal;
}

}  // namespace

void CatchInterrupts() {
  struct sigaction action {};
  action.sa_handler = NoteSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

void ReleaseInterrupts() {
  interrupted_before = true;
  ThrowIfInterrupted();
}

bool InterruptPending() { return pending_signal != 0; }

void ThrowIfInterrupted() {
  if (const int signal = pending_signal.exchange(0)) throw Interrupted(signal);
}

void Pause(std::chrono::milliseconds duration) {
  ThrowIfInterrupted();
  poll(nullptr, 0, static_cast<int>(duration.count()));
  ThrowIfInterrupted();
}

}  // namespace stepscope::os
