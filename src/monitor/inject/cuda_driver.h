#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "monitor/collect/graph_table.h"
#include "monitor/inject/cupti_abi.h"

namespace stepscope::inject {

// Questions for the CUDA driver that loaded us. The constructor asks none, so it may run inside cuInit.
class CudaDriver {
 public:
  CudaDriver();

  // Both are empty where the driver does not say.
  std::string DeviceUuid(std::uint32_t ordinal) const;
  std::string DeviceBusId(std::uint32_t ordinal) const;
  // Child graphs count as their nodes. Nothing if any part cannot be walked, since half a graph would pass for another.
  std::optional<collect::GraphShape> Walk(void* graph, void* context, const std::atomic<bool>& stop) const;

 private:
  std::optional<int> Device(std::uint32_t ordinal) const;
  bool AddNodes(void* graph, int depth, const std::atomic<bool>& stop, collect::GraphShape& shape) const;
  bool AddKernel(void* node, collect::GraphShape& shape) const;

  cuda::Functions call_{};
};

}  // namespace stepscope::inject
