// A mock of librocprofiler-sdk.so.1. It shares our declarations, so it cannot catch a wrong offset; layout.cc can.
//
//   version NUMBER | fail FUNCTION | drop COUNT | short-record | services
//   kernel DEVICE START END [NAME]      without a name, no symbol is registered
//   copy DEVICE START END OPERATION BYTES | call START END HIP-FUNCTION
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "monitor/inject/rocm_abi.h"
#include "tests/standin/line.h"

namespace stepscope::standin {
namespace {

using namespace inject::rocm;

constexpr std::array<std::string_view, 6> kHipCalls = {"hipMalloc",           "hipStreamSynchronize",
                                                       "hipLaunchKernel",     "hipDeviceSynchronize",
                                                       "hipEventSynchronize", "hipStreamSynchronize_spt"};
constexpr std::uint64_t kHostAgent = 7;
constexpr std::uint64_t kFirstGpuAgent = 40;

// Longer than we declare, as the real ones are.
union Payload {
  ApiRecord api;
  CopyRecord copy;
  DispatchRecord dispatch;
  std::array<std::byte, 184> bytes;
};

struct Sdk {
  std::uint32_t version = 10305;
  std::string failing;
  Tool* tool = nullptr;
  bool initialising = false;
  bool started = false;
  std::map<int, std::set<int>> services;
  BufferCallback* on_records = nullptr;
  TracingCallback* on_symbol = nullptr;
  void* records_data = nullptr;
  void* symbol_data = nullptr;
  std::map<std::string, std::uint64_t> kernels;

  std::mutex mutex;
  std::deque<Payload> pending;
  std::uint64_t dropped = 0;
};
Sdk& sdk = *new Sdk;
thread_local bool in_buffer_callback = false;

Status Outcome(const char* function) {
  if (in_buffer_callback) Forbid(std::string(function) + " from the buffer callback, which crashed SDK 1.3.5 at exit");
  return sdk.failing == function ? 1 : kSuccess;
}

Status Configured(const char* function) {
  if (!sdk.initialising) Forbid(std::string(function) + " outside the tool's initialize");
  return Outcome(function);
}

// As registration.cpp: an entry that does not load, or lacks the symbol, aborts the process.
void LoadTool() {
  const char* list = std::getenv("ROCP_TOOL_LIBRARIES");
  if (list == nullptr) return;
  void* library = dlopen(std::string(list).substr(0, std::string(list).find(':')).c_str(), RTLD_NOW);
  void* configure = library != nullptr ? dlsym(library, "rocprofiler_configure") : nullptr;
  if (configure == nullptr) Forbid("a tool that does not load");
  sdk.tool = reinterpret_cast<Tool* (*)(std::uint32_t, const char*, std::uint32_t, void*)>(configure)(sdk.version, "",
                                                                                                      0, nullptr);
  if (sdk.tool == nullptr) return;
  sdk.initialising = true;
  sdk.tool->initialize(nullptr, sdk.tool->data);
  sdk.initialising = false;
  std::atexit([] { sdk.tool->finalize(sdk.tool->data); });
}

ApiRecord Head(int kind, Line& line) {
  return {.size = sizeof(Payload),
          .kind = kind,
          .start = static_cast<std::int64_t>(line.Time()),
          .end = static_cast<std::int64_t>(line.Time())};
}

void Record(const Payload& payload) {
  const auto service = sdk.services.find(payload.api.kind);
  if (!sdk.started || service == sdk.services.end()) return;
  if (!service->second.empty() && !service->second.contains(payload.api.operation)) return;
  const std::lock_guard lock(sdk.mutex);
  sdk.pending.push_back(payload);
}

// The symbol's string is gone after the call, as it is once a code object is unloaded.
std::uint64_t KernelId(const std::string& name) {
  const auto [kernel, is_new] = sdk.kernels.try_emplace(name, sdk.kernels.size() + 1);
  if (is_new && !name.empty() && sdk.on_symbol != nullptr) {
    const std::string descriptor = name + ".kd";
    const KernelSymbol symbol{.size = sizeof symbol, .kernel = kernel->second, .name = descriptor.c_str()};
    sdk.on_symbol({.kind = kCodeObject, .operation = kKernelSymbol, .phase = kLoadPhase, .payload = &symbol}, nullptr,
                  sdk.symbol_data);
  }
  return kernel->second;
}

bool RunRocmCommand(Line line) {
  const std::string command = line.Word();
  if (command == "init") {
    LoadTool();
  } else if (command == "version") {
    sdk.version = line.Number();
  } else if (command == "fail") {
    sdk.failing = line.Word();
  } else if (command == "drop") {
    const std::lock_guard lock(sdk.mutex);
    sdk.dropped += line.Number();
  } else if (command == "short-record") {
    Record({.api = {.size = 16, .kind = kMemoryCopy}});
  } else if (command == "services") {
    for (const auto& [kind, operations] : sdk.services)
      Say(std::to_string(kind) + ":" + std::to_string(operations.size()));
  } else if (command == "kernel") {
    const Handle agent{kFirstGpuAgent + line.Number()};
    Record({.dispatch = {.head = Head(kKernelDispatch, line), .agent = agent, .kernel = KernelId(line.Rest())}});
  } else if (command == "copy") {
    const std::uint64_t gpu = kFirstGpuAgent + line.Number();
    CopyRecord copy{.head = Head(kMemoryCopy, line)};
    const int operation = copy.head.operation = static_cast<int>(line.Number());
    copy.source = {operation >= kDeviceToHost ? gpu : kHostAgent};
    copy.destination = {operation % 2 == 0 ? gpu : kHostAgent};
    copy.bytes = line.Number();
    Record({.copy = copy});
  } else if (command == "call") {
    ApiRecord call = Head(kHipApi, line);
    call.operation = static_cast<int>(std::find(kHipCalls.begin(), kHipCalls.end(), line.Rest()) - kHipCalls.begin());
    Record({.api = call});
  } else {
    return false;
  }
  return true;
}

}  // namespace

extern "C" {

Status rocprofiler_create_context(Handle*) { return Configured(__func__); }

Status rocprofiler_create_buffer(Handle, std::size_t, std::size_t, int policy, BufferCallback* callback, void* data,
                                 Handle*) {
  if (policy != kLosslessPolicy) Forbid("the discarding policy loses everything after the first flush");
  sdk.on_records = callback;
  sdk.records_data = data;
  return Configured(__func__);
}

Status rocprofiler_configure_buffer_tracing_service(Handle, int kind, const int* operations, std::size_t count,
                                                    Handle) {
  if (kind == kHipApi && count == 0) Forbid("a record for every HIP call");
  sdk.services[kind] = {operations, operations + count};
  return Configured(__func__);
}

Status rocprofiler_configure_callback_tracing_service(Handle, int, const int*, std::size_t, TracingCallback* callback,
                                                      void* data) {
  sdk.on_symbol = callback;
  sdk.symbol_data = data;
  return Configured(__func__);
}

Status rocprofiler_start_context(Handle) {
  sdk.started = Outcome(__func__) == kSuccess;
  return Outcome(__func__);
}

Status rocprofiler_flush_buffer(Handle) {
  const Status status = Outcome(__func__);
  const std::lock_guard lock(sdk.mutex);
  std::deque<RecordHeader> headers;
  std::vector<RecordHeader*> pointers;
  pointers.reserve(sdk.pending.size());
  for (const Payload& payload : sdk.pending) {
    headers.push_back({kTracingCategory, static_cast<std::uint32_t>(payload.api.kind), &payload});
    pointers.push_back(&headers.back());
  }
  in_buffer_callback = true;
  if (!pointers.empty())
    sdk.on_records({}, {}, pointers.data(), pointers.size(), sdk.records_data, std::exchange(sdk.dropped, 0));
  in_buffer_callback = false;
  sdk.pending.clear();
  return status;
}

Status rocprofiler_iterate_buffer_tracing_kind_operations(int kind, OperationCallback* callback, void* data) {
  if (const Status status = Outcome(__func__)) return status;
  for (int operation = 0; operation < int{kHipCalls.size()}; ++operation) {
    if (callback(kind, operation, data) != 0) break;
  }
  return kSuccess;
}

Status rocprofiler_query_buffer_tracing_kind_operation_name(int, int operation, const char** name, std::uint64_t*) {
  *name = kHipCalls.at(operation).data();
  return Outcome(__func__);
}

// GPU 0 is at 0001:c5:00.0.
Status rocprofiler_query_available_agents(int version, AgentCallback* callback, std::size_t, void* data) {
  const Agent host{.size = sizeof host, .id = {kHostAgent}};
  const Agent gpu{.size = sizeof gpu, .id = {kFirstGpuAgent}, .location = 0xc500, .domain = 1};
  std::array<const void*, 2> agents = {&host, &gpu};
  return Outcome(__func__) + callback(version, agents.data(), agents.size(), data);
}
}

}  // namespace stepscope::standin

bool StandinCommand(const char* line) { return stepscope::standin::RunRocmCommand(stepscope::standin::Line(line)); }
