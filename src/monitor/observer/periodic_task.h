#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "base/metrics/sample.h"

namespace stepscope::observer {

// Runs a job periodically on its own thread, so that a source that hangs delays no other source.
class PeriodicTask {
 public:
  // The job first runs at once. It returns the minimum delay before its next run, and must not throw.
  PeriodicTask(Nanos interval, std::function<Nanos()> job)
      : thread_([this, interval, job = std::move(job)] {
          for (bool stop = false; !stop;) {
            const Nanos start = metrics::Now();
            const Nanos delay = job();
            const std::chrono::nanoseconds wait(std::max(delay, start + interval - metrics::Now()));
            std::unique_lock lock(mutex_);
            wake_.wait_for(lock, wait, [this] { return stopping_ || run_now_; });
            stop = !std::exchange(run_now_, false) && stopping_;
          }
          const std::lock_guard lock(mutex_);
          stopped_ = true;
          wake_.notify_all();
        }) {}
  ~PeriodicTask() {
    Stop(0);
    thread_.join();
  }

  // Runs the job once more without waiting for the interval, even if Stop follows.
  void RunNow() {
    const std::lock_guard lock(mutex_);
    run_now_ = true;
    wake_.notify_all();
  }

  // Returns whether the thread ended within the timeout.
  bool Stop(Nanos timeout) {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_all();
    return wake_.wait_for(lock, std::chrono::nanoseconds(timeout), [this] { return stopped_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false, run_now_ = false, stopped_ = false;
  std::thread thread_;
};

}  // namespace stepscope::observer
