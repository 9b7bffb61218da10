#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace stepscope::collect {

// A thread for calls into a vendor's library, which may block for minutes or for good. It takes one task at a time
// and queues none, so a task never starts long after it was wanted. It must never be destroyed.
class Worker {
 public:
  using Clock = std::chrono::steady_clock;

  void Start(const char* name);
  // False if the previous task was still running at the deadline.
  bool Post(std::function<void()> task, Clock::time_point deadline = {});
  bool AwaitIdle(Clock::time_point deadline);
  // Zero while idle.
  Clock::duration BusyFor();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> task_;  // Set until it has ended.
  Clock::time_point posted_;
};

}  // namespace stepscope::collect
