#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "monitor/collect/worker.h"
#include "monitor/inject/cuda_driver.h"

namespace stepscope::inject {

// Reads what a CUDA graph contains, under two rules of NVIDIA's. CUPTI forbids driver calls from its callbacks, so the
// graph is read on a thread of our own. CUDA forbids two threads to use one graph at once, even to read it, so the
// engine's thread waits in the callback until the graph has been read. It must never be destroyed.
class GraphWalker {
 public:
  explicit GraphWalker(const CudaDriver& driver) : driver_(driver) {}

  // Call it from the callback of the thread that instantiates the graph. Returns nothing if the graph cannot be read.
  std::optional<collect::GraphShape> Walk(void* graph, void* context);
  // After one walk has taken too long, no graph is read again.
  bool has_given_up() const { return given_up_; }

 private:
  const CudaDriver& driver_;
  std::atomic<bool> given_up_ = false;

  std::mutex mutex_;  // It is held for the whole of a walk.
  bool started_ = false;
  collect::Worker worker_;
  std::optional<collect::GraphShape> shape_;  // The worker's result.
};

}  // namespace stepscope::inject
