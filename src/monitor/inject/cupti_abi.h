// Declares the parts of CUPTI's and the CUDA driver's interfaces that we use, so that building needs no CUDA toolkit.
//
// Records have grown from release to release, but only at their ends, so these prefixes hold from CUDA 12.1 to 13.
// tests/standin/cuda/layout.cc checks every number and offset against NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepscope::inject::cupti {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kEndOfBuffer = 12;
inline constexpr Result kNotInitialized = 15;
inline constexpr Result kInsufficientPrivileges = 35;
inline constexpr Result kMultipleSubscribers = 39;

// Kind 3, KERNEL, is left out on purpose: enabling it runs all kernels one after another.
enum class Kind : std::uint32_t {
  kMemcpy = 1,
  kMemset = 2,
  kConcurrentKernel = 10,
  kPeerMemcpy = 22,
  kSynchronization = 38,
  kGraphTrace = 51,
};

inline constexpr std::uint32_t kFlushForced = 1;
inline constexpr std::uint32_t kResourceDomain = 3;
inline constexpr std::uint32_t kGraphInstantiated = 18;
inline constexpr std::uint32_t kStateDomain = 6;
inline constexpr std::uint32_t kFatalError = 1;
// A graph's record has this device number when its first node runs on the host.
inline constexpr std::uint32_t kHostDevice = 0x7fffffff;

struct Record {
  Kind kind;
};

struct KernelRecord {
  std::byte unused_0[16];
  std::int64_t start, end;
  std::byte unused_32[8];
  std::uint32_t device;
  std::byte unused_44[60];
  const char* name;
  std::byte unused_112[44];
  std::uint32_t graph;
};

// The record of a copy between GPUs begins with the same fields.
struct MemcpyRecord {
  std::byte unused_0[4];
  std::uint8_t copy_kind;
  std::uint64_t bytes;
  std::int64_t start, end;
  std::uint32_t device;
};

struct MemsetRecord {
  std::byte unused_0[8];
  std::uint64_t bytes;
  std::int64_t start, end;
  std::uint32_t device;
  std::byte unused_36[14];
  std::uint16_t memory_kind;
};

struct SynchronizationRecord {
  std::byte unused_0[4];
  std::uint32_t type;
  std::int64_t start, end;
};

struct GraphTraceRecord {
  std::byte unused_0[8];
  std::int64_t start, end;
  std::uint32_t device;
  std::uint32_t graph;
};

struct ResourceData {
  void* context;
  std::byte unused_8[8];
  const void* descriptor;
};

struct GraphData {
  void* graph;
  std::byte unused_8[40];
  void* executable;
};

struct StateData {
  Result result;
  const char* message;
};

using Callback = void(void* user_data, std::uint32_t domain, std::uint32_t id, const void* data);
using BufferRequested = void(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records);
using BufferCompleted = void(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t size,
                             std::size_t valid_size);

struct Functions {
  Result (*get_version)(std::uint32_t*);
  Result (*subscribe)(void** subscriber, Callback*, void* user_data);
  Result (*unsubscribe)(void* subscriber);
  Result (*enable_callback)(std::uint32_t enable, void* subscriber, std::uint32_t domain, std::uint32_t id);
  Result (*register_callbacks)(BufferRequested*, BufferCompleted*);
  Result (*enable)(Kind);
  Result (*disable)(Kind);
  Result (*flush_all)(std::uint32_t flags);
  Result (*get_next_record)(std::uint8_t* buffer, std::size_t valid_size, Record**);
  Result (*get_dropped_records)(void* context, std::uint32_t stream, std::size_t*);
  // These may be null.
  Result (*get_result_string)(Result, const char**);
  Result (*flush_period)(std::uint32_t milliseconds);
  Result (*get_timestamp)(std::uint64_t*);
  Result (*register_timestamp_callback)(std::uint64_t (*)());
  Result (*get_graph_id)(void* graph, std::uint32_t*);
  Result (*get_graph_executable_id)(void* executable, std::uint32_t*);
};

}  // namespace stepscope::inject::cupti

namespace stepscope::inject::cuda {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr int kKernelNode = 0;
inline constexpr int kChildGraphNode = 4;

// This covers all of CUDA_KERNEL_NODE_PARAMS_v2, since the driver writes the whole struct.
struct KernelNodeParameters {
  void* function;
  std::uint32_t grid[3];
  std::byte unused_20[36];
  void* kernel;
  void* context;
};

struct Uuid {
  unsigned char bytes[16];
};

// Any of these may be null.
struct Functions {
  Result (*device_get)(int* device, int ordinal);
  Result (*device_get_uuid)(Uuid*, int device);
  Result (*device_get_bus_id)(char* text, int size, int device);
  Result (*set_context)(void* context);
  Result (*graph_get_nodes)(void* graph, void** nodes, std::size_t* count);
  Result (*node_get_type)(void* node, int* type);
  Result (*kernel_node_get_parameters)(void* node, KernelNodeParameters*);
  Result (*child_node_get_graph)(void* node, void** graph);
  Result (*function_get_name)(const char**, void* function);
  Result (*kernel_get_name)(const char**, void* kernel);
};

}  // namespace stepscope::inject::cuda
