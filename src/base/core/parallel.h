#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>

namespace stepscope {

// Returns the number of cores that this process may run on.
int UsableThreads();

// Calls `work` with each index below `count`, in ascending order, on up to `threads` threads including the caller's.
// After an exception no more calls start, and the exception of the lowest index is rethrown.
void ForEachInParallel(int threads, std::size_t count, const std::function<void(std::size_t)>& work);

// Put the longest task first.
inline void InParallel(int threads, std::initializer_list<std::function<void()>> tasks) {
  ForEachInParallel(threads, tasks.size(), [&](std::size_t task) { tasks.begin()[task](); });
}

}  // namespace stepscope
