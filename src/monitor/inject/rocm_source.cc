#include "monitor/inject/rocm_source.h"

#include <cstdlib>
#include <span>

#include "monitor/collect/host_process.h"
#include "monitor/inject/symbols.h"

namespace stepscope::inject {
namespace {

constexpr std::size_t kRocmBufferBytes = std::size_t{4} << 20;
constexpr std::size_t kRocmWatermarkBytes = std::size_t{1} << 20;

std::string RocmFailure(const char* step, rocm::Status status) {
  return std::string("rocprofiler-sdk refused to ") + step + " (status " + std::to_string(status) +
         "). Run without other ROCm profilers, or pass --no-inject";
}

}  // namespace

RocmSource::RocmSource(const snapshot::Options& options)
    : collector_(snapshot::Vendor::kRocm, options), records_(options.rocm_kernel_trace) {}

rocm::Tool* RocmSource::Configure(std::uint32_t version, const snapshot::Options& options) {
  RocmSource& self = *(instance_ = new RocmSource(options));
  self.collector_.Update([&](snapshot::Snapshot& status) {
    status.kernel_trace = options.rocm_kernel_trace;
    status.library_version = version;
  });
  const std::string problem = version / 10000 == 1 ? self.LoadSdk()
                                                   : "this is rocprofiler-sdk " + std::to_string(version / 10000) +
                                                         "." + std::to_string(version / 100 % 100) +
                                                         ", and only 1.x is supported. Use ROCm 7 or later";
  if (!problem.empty()) {
    self.Decline(problem);
    return nullptr;
  }
  if (options.rocm_kernel_trace && version / 100 == 101) {
    self.collector_.AddNote(
        "rocprofiler-sdk 1.1 (ROCm 7.2) is reported to crash in hipGraphLaunch while kernels are traced; if the engine "
        "does, turn off its graphs or --rocm-kernel-trace");
  }
  return &self.tool_;
}

// The SDK never finalises a tool that declined, so this registers its own exit handler.
void RocmSource::Decline(const std::string& reason) {
  collector_.SetState(snapshot::State::kUnavailable, reason);
  collector_.Start(nullptr);
  std::atexit([] { OnFinalize(instance_); });
}

std::string RocmSource::LoadSdk() {
  const std::string path = collect::FindLoadedLibrary("librocprofiler-sdk.so");
  collector_.Update([&](snapshot::Snapshot& status) { status.library = path; });
  Symbols symbols(path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD));
  symbols.Required("rocprofiler_create_context", call_.create_context);
  symbols.Required("rocprofiler_create_buffer", call_.create_buffer);
  symbols.Required("rocprofiler_configure_buffer_tracing_service", call_.configure_buffer_service);
  symbols.Required("rocprofiler_configure_callback_tracing_service", call_.configure_callback_service);
  symbols.Required("rocprofiler_start_context", call_.start_context);
  symbols.Required("rocprofiler_flush_buffer", call_.flush_buffer);
  symbols.Optional("rocprofiler_iterate_buffer_tracing_kind_operations", call_.iterate_operations);
  symbols.Optional("rocprofiler_query_buffer_tracing_kind_operation_name", call_.query_operation_name);
  symbols.Optional("rocprofiler_query_available_agents", call_.query_agents);
  if (symbols.missing().empty()) return "";
  return "the process has no librocprofiler-sdk.so with " + symbols.missing() + ". Use ROCm 7 or later";
}

void RocmSource::QueryAgents() {
  if (call_.query_agents == nullptr) return;
  const auto learn = [](int, const void** agents, std::size_t count, void* records) {
    collect::Guarded([&] {
      for (const void* entry : std::span(agents, count)) {
        const auto& agent = *static_cast<const rocm::Agent*>(entry);
        if (agent.size >= sizeof agent) static_cast<RocmRecords*>(records)->AddAgent(agent);
      }
    });
    return rocm::kSuccess;
  };
  call_.query_agents(rocm::kAgentVersion, learn, sizeof(rocm::Agent), &records_);
}

// The numbers of HIP's calls differ between releases, so they are looked up by name.
void RocmSource::TraceWaitingCalls(rocm::Handle context) {
  struct Search {
    RocmSource* source;
    std::vector<int> operations;
  } search{this};
  const auto consider = [](int kind, int operation, void* data) {
    Search& found = *static_cast<Search*>(data);
    const char* name = nullptr;
    if (found.source->call_.query_operation_name(kind, operation, &name, nullptr) != rocm::kSuccess || name == nullptr)
      return 0;
    collect::Guarded([&] {
      if (found.source->records_.AddOperation(operation, name)) found.operations.push_back(operation);
    });
    return 0;
  };
  if (call_.iterate_operations != nullptr && call_.query_operation_name != nullptr) {
    call_.iterate_operations(rocm::kHipApi, consider, &search);
  }
  // An empty list would mean every call.
  if (search.operations.empty() ||
      call_.configure_buffer_service(context, rocm::kHipApi, search.operations.data(), search.operations.size(),
                                     buffer_) != rocm::kSuccess) {
    collector_.AddNote("synchronisations are missing: rocprofiler-sdk would not trace them");
  }
}

std::string RocmSource::StartTracing() {
  rocm::Handle context{};
  if (const rocm::Status status = call_.create_context(&context)) return RocmFailure("make a context", status);
  // The policy must be lossless, because the discarding policy loses everything after the first flush.
  if (const rocm::Status status = call_.create_buffer(context, kRocmBufferBytes, kRocmWatermarkBytes,
                                                      rocm::kLosslessPolicy, OnRecords, this, &buffer_)) {
    return RocmFailure("make a buffer", status);
  }
  QueryAgents();
  TraceWaitingCalls(context);
  if (call_.configure_buffer_service(context, rocm::kMemoryCopy, nullptr, 0, buffer_) != rocm::kSuccess) {
    collector_.AddNote("copies are missing: rocprofiler-sdk would not trace them");
  }
  if (collector_.options().rocm_kernel_trace) {
    rocm::Status status =
        call_.configure_callback_service(context, rocm::kCodeObject, &rocm::kKernelSymbol, 1, OnCodeObject, this);
    if (status == rocm::kSuccess)
      status = call_.configure_buffer_service(context, rocm::kKernelDispatch, nullptr, 0, buffer_);
    if (status != rocm::kSuccess) return RocmFailure("trace kernels", status);
  }
  if (const rocm::Status status = call_.start_context(context)) return RocmFailure("start", status);
  return "";
}

// This always reports success, because a context that was not started costs nothing and the engine must keep running.
int RocmSource::OnInitialize(void*, void* source) {
  auto& self = *static_cast<RocmSource*>(source);
  collect::Guarded([&] {
    const std::string problem = self.StartTracing();
    if (!problem.empty()) self.collector_.SetState(snapshot::State::kUnavailable, problem);
    self.collector_.Start(problem.empty() ? &self : nullptr);
  });
  return 0;
}

void RocmSource::OnFinalize(void* source) {
  collect::Guarded([&] { static_cast<RocmSource*>(source)->collector_.Finish(); });
}

void RocmSource::Flush(bool) { call_.flush_buffer(buffer_); }

// This must not call the SDK. A call from here has crashed version 1.3.5 at exit.
void RocmSource::OnRecords(rocm::Handle, rocm::Handle, rocm::RecordHeader** headers, std::size_t count, void* source,
                           std::uint64_t dropped) {
  auto& self = *static_cast<RocmSource*>(source);
  if (self.collector_.InForkedChild()) return;
  self.collector_.WithTally([&](collect::Tally& tally) {
    tally.BeginDelivery(std::nullopt);
    tally.losses().dropped += static_cast<std::int64_t>(dropped);
    std::size_t done = 0;
    collect::Guarded([&] {
      for (; done < count; ++done) {
        if (headers[done] != nullptr) self.records_.Count(*headers[done], tally);
      }
      self.records_.IdentifyDevices(tally);
    });
    tally.losses().shed += static_cast<std::int64_t>(count - done);
  });
}

void RocmSource::OnCodeObject(rocm::CallbackRecord record, void*, void* source) {
  auto& self = *static_cast<RocmSource*>(source);
  if (record.kind != rocm::kCodeObject || record.operation != rocm::kKernelSymbol || record.phase != rocm::kLoadPhase) {
    return;
  }
  const auto* symbol = static_cast<const rocm::KernelSymbol*>(record.payload);
  if (symbol == nullptr || symbol->size < sizeof *symbol || symbol->name == nullptr) return;
  if (self.collector_.InForkedChild()) return;
  collect::Guarded([&] {
    self.collector_.WithTally([&](collect::Tally&) { self.records_.AddKernelName(symbol->kernel, symbol->name); });
  });
}

}  // namespace stepscope::inject
