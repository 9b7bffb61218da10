#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "monitor/collect/graph_table.h"
#include "monitor/inject/cupti_abi.h"

namespace stepscope::inject {

// Queries the CUDA driver that loaded us. The constructor makes no CUDA call, so it may run inside cuInit.
class CudaDriver {
 public:
  CudaDriver();

  // Both return an empty string if the driver does not answer.
  std::string DeviceUuid(std::uint32_t ordinal) const;
  std::string DeviceBusId(std::uint32_t ordinal) const;
  // Reads a graph's nodes, including those of child graphs. Returns nothing if any part cannot be read, since half a
  // graph would be mistaken for a different one.
  std::optional<collect::GraphShape> Walk(void* graph, void* context, const std::atomic<bool>& stop) const;

 private:
  std::optional<int> Device(std::uint32_t ordinal) const;
  bool AddNodes(void* graph, int depth, const std::atomic<bool>& stop, collect::GraphShape& shape) const;
  bool AddKernel(void* node, collect::GraphShape& shape) const;

  cuda::Functions call_{};
};

}  // namespace stepscope::inject
