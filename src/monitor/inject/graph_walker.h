#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "monitor/inject/cuda_driver.h"

namespace stepscope::inject {

// Reads what graphs contain, on a thread of its own: CUPTI forbids calls to the driver from its callbacks. It must
// never be destroyed.
class GraphWalker {
 public:
  struct Graph {
    void* handle = nullptr;
    void* context = nullptr;
    std::uint32_t id = 0, executable_id = 0;
  };
  using Sink = std::function<void(const Graph&, const collect::GraphShape&)>;

  GraphWalker(const CudaDriver& driver, Sink sink) : driver_(driver), sink_(std::move(sink)) {}

  void Add(const Graph& graph);
  // Waits until all have been read, as must be before one is destroyed. If the driver keeps the thread waiting, perhaps
  // for a lock that the caller holds, this gives up on all graphs for good, and returns false that once.
  bool Finish();

 private:
  void Work();

  const CudaDriver& driver_;
  const Sink sink_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Graph> waiting_;  // The first is being read.
  std::uint64_t walked_ = 0;
  bool started_ = false;
  std::atomic<bool> given_up_ = false;
};

}  // namespace stepscope::inject
