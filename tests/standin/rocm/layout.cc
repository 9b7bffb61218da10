// Compiles only if our declarations agree with AMD's headers: those of ROCm 7 or later, or the subset in Triton's wheel
// (triton/backends/amd/include), named by -DSTEPSCOPE_ROCM_INCLUDE.
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/version.h>

#include "monitor/inject/rocm_abi.h"

#if ROCPROFILER_VERSION_MAJOR == 1
namespace stepscope::standin::rocm_layout {

namespace ours = inject::rocm;

#define SAME_OFFSET(Ours, field, Theirs, theirs) \
  static_assert(offsetof(ours::Ours, field) == offsetof(Theirs, theirs) && sizeof(ours::Ours) <= sizeof(Theirs))

using Dispatch = rocprofiler_buffer_tracing_kernel_dispatch_record_t;
SAME_OFFSET(DispatchRecord, head.start, Dispatch, start_timestamp);
SAME_OFFSET(DispatchRecord, head.end, Dispatch, end_timestamp);
SAME_OFFSET(DispatchRecord, agent, Dispatch, dispatch_info.agent_id);
SAME_OFFSET(DispatchRecord, kernel, Dispatch, dispatch_info.kernel_id);

SAME_OFFSET(RecordHeader, category, rocprofiler_record_header_t, category);
SAME_OFFSET(RecordHeader, kind, rocprofiler_record_header_t, kind);
SAME_OFFSET(RecordHeader, payload, rocprofiler_record_header_t, payload);

using Callback = rocprofiler_callback_tracing_record_t;
static_assert(sizeof(ours::CallbackRecord) == sizeof(Callback));
SAME_OFFSET(CallbackRecord, kind, Callback, kind);
SAME_OFFSET(CallbackRecord, operation, Callback, operation);
SAME_OFFSET(CallbackRecord, phase, Callback, phase);
SAME_OFFSET(CallbackRecord, payload, Callback, payload);

using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
SAME_OFFSET(KernelSymbol, kernel, Symbol, kernel_id);
SAME_OFFSET(KernelSymbol, name, Symbol, kernel_name);

SAME_OFFSET(Agent, id, rocprofiler_agent_v0_t, id);
SAME_OFFSET(Agent, location, rocprofiler_agent_v0_t, location_id);
SAME_OFFSET(Agent, domain, rocprofiler_agent_v0_t, domain);

SAME_OFFSET(Tool, initialize, rocprofiler_tool_configure_result_t, initialize);
SAME_OFFSET(Tool, finalize, rocprofiler_tool_configure_result_t, finalize);
SAME_OFFSET(Tool, data, rocprofiler_tool_configure_result_t, tool_data);

static_assert(ours::kTracingCategory == ROCPROFILER_BUFFER_CATEGORY_TRACING);
static_assert(ours::kLosslessPolicy == ROCPROFILER_BUFFER_POLICY_LOSSLESS);
static_assert(ours::kAgentVersion == ROCPROFILER_AGENT_INFO_VERSION_0);
static_assert(ours::kHipApi == ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API);
static_assert(ours::kMemoryCopy == ROCPROFILER_BUFFER_TRACING_MEMORY_COPY);
static_assert(ours::kKernelDispatch == ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH);
static_assert(ours::kHostToHost == ROCPROFILER_MEMORY_COPY_HOST_TO_HOST);
static_assert(ours::kHostToDevice == ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE);
static_assert(ours::kDeviceToHost == ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST);
static_assert(ours::kDeviceToDevice == ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE);
static_assert(ours::kCodeObject == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT);
static_assert(ours::kKernelSymbol == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
static_assert(ours::kLoadPhase == ROCPROFILER_CALLBACK_PHASE_LOAD);

// Triton's subset has neither this header nor these two records.
#if __has_include(<rocprofiler-sdk/rocprofiler.h>)
using Call = rocprofiler_buffer_tracing_hip_api_record_t;
SAME_OFFSET(ApiRecord, operation, Call, operation);
SAME_OFFSET(ApiRecord, start, Call, start_timestamp);
SAME_OFFSET(ApiRecord, end, Call, end_timestamp);

using Copy = rocprofiler_buffer_tracing_memory_copy_record_t;
SAME_OFFSET(CopyRecord, head.operation, Copy, operation);
SAME_OFFSET(CopyRecord, head.start, Copy, start_timestamp);
SAME_OFFSET(CopyRecord, head.end, Copy, end_timestamp);
SAME_OFFSET(CopyRecord, destination, Copy, dst_agent_id);
SAME_OFFSET(CopyRecord, source, Copy, src_agent_id);
SAME_OFFSET(CopyRecord, bytes, Copy, bytes);
#endif

}  // namespace stepscope::standin::rocm_layout
#endif
