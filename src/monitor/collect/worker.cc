#include "monitor/collect/worker.h"

#include "monitor/collect/host_process.h"

namespace stepscope::collect {

void Worker::Start(const char* name) {
  StartThread(name, [this] {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return task_ != nullptr; });
      lock.unlock();
      Guarded(task_);
      lock.lock();
      task_ = nullptr;
      changed_.notify_all();
    }
  });
}

bool Worker::Post(std::function<void()> task, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return task_ == nullptr; })) return false;
  task_ = std::move(task);
  posted_ = Clock::now();
  changed_.notify_all();
  return true;
}

bool Worker::AwaitIdle(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return task_ == nullptr; });
}

Worker::Clock::duration Worker::BusyFor() {
  const std::lock_guard lock(mutex_);
  return task_ != nullptr ? Clock::now() - posted_ : Clock::duration::zero();
}

}  // namespace stepscope::collect
