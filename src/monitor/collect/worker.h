#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace stepscope::collect {

// A thread for calls into a vendor's library, which may block for minutes or for ever. It takes one task at a time and
// has no queue, so a task never starts long after it was wanted. It must never be destroyed.
class Worker {
 public:
  using Clock = std::chrono::steady_clock;

  void Start(const char* name);
  // Returns false if the previous task is still running at the deadline.
  bool Post(std::function<void()> task, Clock::time_point deadline = {});
  bool AwaitIdle(Clock::time_point deadline);
  // Returns zero while the thread is idle.
  Clock::duration BusyFor();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> task_;  // It stays set until the task has ended.
  Clock::time_point posted_;
};

}  // namespace stepscope::collect
