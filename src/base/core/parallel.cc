#include "base/core/parallel.h"

#include <sched.h>

#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

namespace stepscope {

int UsableThreads() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void ForEachInParallel(int threads, std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<std::size_t> next = 0;
  const auto run_tasks = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> workers;
    for (int i = 1; i < threads && std::cmp_less(i, count); ++i) workers.emplace_back(run_tasks);
    run_tasks();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace stepscope
