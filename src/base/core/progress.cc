#include "base/core/progress.h"

#include <algorithm>
#include <thread>

namespace stepscope {

void Progress::ThrowIfCancelled() {
  if (const int signal = cancelled_by_.exchange(0)) throw Cancelled(signal);
  if (!IsOverdue()) return;
  deadline_ = Time::max();
  throw TimedOut();
}

void Progress::Pause(std::chrono::milliseconds duration) {
  // A signal handler cannot wake a condition variable, so the flag is polled.
  constexpr std::chrono::milliseconds kPoll(20);
  const auto end = std::chrono::steady_clock::now() + duration;
  for (auto now = std::chrono::steady_clock::now(); now < end && !cancelled(); now = std::chrono::steady_clock::now()) {
    std::this_thread::sleep_until(std::min(end, now + kPoll));
  }
  ThrowIfCancelled();
}

}  // namespace stepscope
