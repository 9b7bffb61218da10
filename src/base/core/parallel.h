#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace stepscope {

// The cores that this process may run on.
int UsableThreads();

// Calls `work` with each number below `count`, in order of start, on up to `threads` threads of which the caller's is
// one. After a failure no more are started, and that of the lowest number is rethrown.
void ForEachInParallel(int threads, std::size_t count, const std::function<void(std::size_t)>& work);

// Put the longest task first.
inline void InParallel(int threads, std::initializer_list<std::function<void()>> tasks) {
  ForEachInParallel(threads, tasks.size(), [&](std::size_t task) { tasks.begin()[task](); });
}

}  // namespace stepscope
