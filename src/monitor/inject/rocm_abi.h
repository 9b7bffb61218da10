// Declares the parts of rocprofiler-sdk 1.x that we use, so that building needs no ROCm. Version 0.5 has other offsets.
// tests/standin/rocm/layout.cc checks these against AMD's headers where they are installed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepscope::inject::rocm {

using Status = int;
inline constexpr Status kSuccess = 0;

// Identifies a context, a buffer or an agent.
struct Handle {
  std::uint64_t value;
};

inline constexpr std::uint32_t kTracingCategory = 1;
inline constexpr int kLosslessPolicy = 2;
inline constexpr int kAgentVersion = 1;

// These are the kinds of buffered tracing that we use, and the operations of kMemoryCopy.
inline constexpr int kHipApi = 5;
inline constexpr int kMemoryCopy = 10;
inline constexpr int kKernelDispatch = 11;
inline constexpr int kHostToHost = 1;
inline constexpr int kHostToDevice = 2;
inline constexpr int kDeviceToHost = 3;
inline constexpr int kDeviceToDevice = 4;

// These select the callback that reports each kernel's name as its code is loaded.
inline constexpr int kCodeObject = 10;
inline constexpr int kKernelSymbol = 2;
inline constexpr int kLoadPhase = 1;

struct RecordHeader {
  std::uint32_t category;
  std::uint32_t kind;
  const void* payload;
};

// Every payload begins with its size.
struct ApiRecord {
  std::uint64_t size;
  int kind, operation;
  std::byte unused_16[24];
  std::int64_t start, end;
};

struct CopyRecord {
  ApiRecord head;
  Handle destination, source;
  std::uint64_t bytes;
};

struct DispatchRecord {
  ApiRecord head;
  std::byte unused_56[8];
  Handle agent;
  std::byte unused_72[8];
  std::uint64_t kernel;
};

// This covers the whole struct, since it is passed by value.
struct CallbackRecord {
  std::uint64_t unused_0[5];
  int kind, operation, phase;
  const void* payload;
};

struct KernelSymbol {
  std::uint64_t size;
  std::uint64_t kernel;
  std::byte unused_16[8];
  const char* name;
};

struct Agent {
  std::uint64_t size;
  Handle id;
  std::byte unused_16[92];
  std::uint32_t location;  // Bus, device and function in 8, 5 and 3 bits.
  std::uint32_t domain;
};

struct Tool {
  std::size_t size;
  int (*initialize)(void* finalize_early, void* data);
  void (*finalize)(void* data);
  void* data;
};

using BufferCallback = void(Handle context, Handle buffer, RecordHeader** headers, std::size_t count, void* data,
                            std::uint64_t dropped);
using TracingCallback = void(CallbackRecord record, void* user_data, void* data);
using OperationCallback = int(int kind, int operation, void* data);
using AgentCallback = Status(int version, const void** agents, std::size_t count, void* data);

struct Functions {
  Status (*create_context)(Handle*);
  Status (*create_buffer)(Handle context, std::size_t bytes, std::size_t watermark, int policy, BufferCallback*,
                          void* data, Handle* buffer);
  Status (*configure_buffer_service)(Handle context, int kind, const int* operations, std::size_t count, Handle buffer);
  Status (*configure_callback_service)(Handle context, int kind, const int* operations, std::size_t count,
                                       TracingCallback*, void* data);
  Status (*start_context)(Handle);
  Status (*flush_buffer)(Handle);
  // These may be null.
  Status (*iterate_operations)(int kind, OperationCallback*, void* data);
  Status (*query_operation_name)(int kind, int operation, const char** name, std::uint64_t* length);
  Status (*query_agents)(int version, AgentCallback*, std::size_t agent_size, void* data);
};

}  // namespace stepscope::inject::rocm
