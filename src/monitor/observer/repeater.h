#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "base/metrics/sample.h"

namespace stepscope::observer {

// Runs a job again and again on a thread of its own, so that one source that hangs holds up no other.
class Repeater {
 public:
  // The job returns how long to rest at least, and must not throw. It first runs at once.
  Repeater(Nanos interval, std::function<Nanos()> job)
      : thread_([this, interval, job = std::move(job)] {
          for (bool stop = false; !stop;) {
            const Nanos start = metrics::Now();
            const Nanos rest = job();
            const std::chrono::nanoseconds wait(std::max(rest, start + interval - metrics::Now()));
            std::unique_lock lock(mutex_);
            wake_.wait_for(lock, wait, [this] { return stopping_ || hurried_; });
            stop = !std::exchange(hurried_, false) && stopping_;
          }
          const std::lock_guard lock(mutex_);
          stopped_ = true;
          wake_.notify_all();
        }) {}
  ~Repeater() {
    Stop(0);
    thread_.join();
  }

  // Has the job run once more at once, even if it is stopped next.
  void Hurry() {
    const std::lock_guard lock(mutex_);
    hurried_ = true;
    wake_.notify_all();
  }

  // Whether the job has ended within the time.
  bool Stop(Nanos patience) {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_all();
    return wake_.wait_for(lock, std::chrono::nanoseconds(patience), [this] { return stopped_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  bool hurried_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace stepscope::observer
