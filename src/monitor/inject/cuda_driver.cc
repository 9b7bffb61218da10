#include "monitor/inject/cuda_driver.h"

#include <array>
#include <cctype>
#include <vector>

#include "monitor/inject/symbols.h"

namespace stepscope::inject {
namespace {

constexpr int kMaxGraphDepth = 16;

// The index is a CUgraphNodeType.
constexpr std::array<std::string_view, 14> kNodeKinds = {"(kernel)",
                                                         "(memcpy)",
                                                         "(memset)",
                                                         "(host)",
                                                         "(graph)",
                                                         "(empty)",
                                                         "(event wait)",
                                                         "(event record)",
                                                         "(semaphore signal)",
                                                         "(semaphore wait)",
                                                         "(memory alloc)",
                                                         "(memory free)",
                                                         "(memory operations)",
                                                         "(conditional)"};

// A function that the driver lacks is treated as a failed call.
template <typename Function, typename... Arguments>
bool Succeeds(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == cuda::kSuccess;
}

}  // namespace

CudaDriver::CudaDriver() {
  const Symbols symbols(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
  symbols.Optional("cuDeviceGet", call_.device_get);
  // The _v2 function would give a MIG instance's UUID, but NVML's figures are for the whole GPU.
  symbols.Optional("cuDeviceGetUuid", call_.device_get_uuid);
  symbols.Optional("cuDeviceGetPCIBusId", call_.device_get_bus_id);
  symbols.Optional("cuCtxSetCurrent", call_.set_context);
  symbols.Optional("cuGraphGetNodes", call_.graph_get_nodes);
  symbols.Optional("cuGraphNodeGetType", call_.node_get_type);
  symbols.Optional("cuGraphKernelNodeGetParams_v2", call_.kernel_node_get_parameters);
  symbols.Optional("cuGraphChildGraphNodeGetGraph", call_.child_node_get_graph);
  symbols.Optional("cuFuncGetName", call_.function_get_name);  // Both since CUDA 12.3.
  symbols.Optional("cuKernelGetName", call_.kernel_get_name);
}

std::optional<int> CudaDriver::Device(std::uint32_t ordinal) const {
  int device = 0;
  if (!Succeeds(call_.device_get, &device, static_cast<int>(ordinal))) return std::nullopt;
  return device;
}

std::string CudaDriver::DeviceUuid(std::uint32_t ordinal) const {
  const std::optional<int> device = Device(ordinal);
  cuda::Uuid uuid{};
  if (!device || !Succeeds(call_.device_get_uuid, &uuid, *device)) return "";
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[uuid.bytes[i] >> 4];
    text += "0123456789abcdef"[uuid.bytes[i] & 15];
  }
  return text;
}

std::string CudaDriver::DeviceBusId(std::uint32_t ordinal) const {
  const std::optional<int> device = Device(ordinal);
  std::array<char, 32> text{};
  if (!device || !Succeeds(call_.device_get_bus_id, text.data(), int{text.size() - 1}, *device)) return "";
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text.data();
}

bool CudaDriver::AddKernel(void* node, collect::GraphShape& shape) const {
  cuda::KernelNodeParameters parameters{};
  if (!Succeeds(call_.kernel_node_get_parameters, node, &parameters)) return false;
  const char* name = nullptr;
  const bool named =
      (parameters.function != nullptr && Succeeds(call_.function_get_name, &name, parameters.function)) ||
      (parameters.kernel != nullptr && Succeeds(call_.kernel_get_name, &name, parameters.kernel));
  shape.AddKernel(named && name != nullptr ? name : snapshot::kUnnamed, std::to_array(parameters.grid));
  return true;
}

bool CudaDriver::AddNodes(void* graph, int depth, const std::atomic<bool>& stop, collect::GraphShape& shape) const {
  std::size_t count = 0;
  if (depth > kMaxGraphDepth || !Succeeds(call_.graph_get_nodes, graph, nullptr, &count)) return false;
  std::vector<void*> nodes(count);
  if (stop) return false;
  if (count > 0 && !Succeeds(call_.graph_get_nodes, graph, nodes.data(), &count)) return false;

  for (void* node : nodes) {
    int type = 0;
    if (stop || !Succeeds(call_.node_get_type, node, &type) || stop) return false;
    if (type == cuda::kKernelNode) {
      if (!AddKernel(node, shape)) return false;
    } else if (type == cuda::kChildGraphNode) {
      void* child = nullptr;
      if (!Succeeds(call_.child_node_get_graph, node, &child) || !AddNodes(child, depth + 1, stop, shape)) return false;
    } else {
      shape.AddOther(static_cast<std::size_t>(type) < kNodeKinds.size() ? kNodeKinds[type] : "(node)");
    }
  }
  return true;
}

std::optional<collect::GraphShape> CudaDriver::Walk(void* graph, void* context, const std::atomic<bool>& stop) const {
  collect::GraphShape shape;
  Succeeds(call_.set_context, context);
  const bool whole = AddNodes(graph, 0, stop, shape);
  Succeeds(call_.set_context, nullptr);
  return whole ? std::optional(std::move(shape)) : std::nullopt;
}

}  // namespace stepscope::inject
