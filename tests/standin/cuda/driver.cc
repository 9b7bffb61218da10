// A stand-in for libcuda.so.1: it loads the injected library as the driver does, and answers its questions.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "tests/standin/cuda/graph.h"
#include "tests/standin/line.h"

namespace {

thread_local bool initialising = false;

CUresult Answered(const char* function) {
  if (initialising) stepscope::standin::Forbid(std::string(function) + " during cuInit");
  return CUDA_SUCCESS;
}

}  // namespace

// cuda.h of CUDA 13 turns this name into _v2; the driver exports both.
#undef cuDeviceGetUuid

extern "C" {

CUresult cuInit(unsigned) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  if (library == nullptr) return CUDA_SUCCESS;
  initialising = true;
  const int result = reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  initialising = false;
  if (result != 1) stepscope::standin::Forbid("InitializeInjection did not return 1");
  dlclose(library);  // The real driver may too, and CUPTI still holds the callbacks.
  return CUDA_SUCCESS;
}

// Handles differ from ordinals, to catch a caller that confuses them.
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal + 0x30;
  return ordinal < 8 ? Answered(__func__) : CUDA_ERROR_INVALID_DEVICE;
}

// Device 0 is GPU-30313233-3435-3637-3839-3a3b3c3d3e3f at 0000:3a:00.0.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  for (int i = 0; i < 16; ++i) uuid->bytes[i] = static_cast<char>(device + i);
  return Answered(__func__);
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  std::snprintf(text, size, "0000:%02X:00.0", device + 10);
  return Answered(__func__);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  // CUPTI's guide, under Callback API.
  if (graph->in_callback != nullptr && graph->in_callback()) stepscope::standin::Forbid("a driver call in a callback");
  // CUDA's manual, under Graph object thread safety.
  if (graph->in_use) stepscope::standin::Forbid("reading a graph while the engine may be using it");
  if (nodes != nullptr && *count == 0) return CUDA_ERROR_INVALID_VALUE;
  *count = nodes != nullptr ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
  for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  if (node->type != CU_GRAPH_NODE_TYPE_KERNEL || node->name == "broken") return CUDA_ERROR_INVALID_VALUE;
  while (node->name == "locked") pause();  // As if the driver waited for a lock that the engine's thread holds.
  *parameters = {.func = node->from_library ? nullptr : reinterpret_cast<CUfunction>(node),
                 .gridDimX = node->grid,
                 .gridDimY = 1,
                 .gridDimZ = 1,
                 .kern = node->from_library ? reinterpret_cast<CUkernel>(node) : nullptr};
  return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  *graph = node->child;
  return node->child != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  *name = reinterpret_cast<CUgraphNode>(function)->name.c_str();
  return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  *name = reinterpret_cast<CUgraphNode>(kernel)->name.c_str();
  return CUDA_SUCCESS;
}
}
