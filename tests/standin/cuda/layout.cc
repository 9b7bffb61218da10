// Compiles only if our declarations agree with NVIDIA's headers.
#include <climits>

#include "monitor/inject/cupti_abi.h"
#include "tests/standin/cuda/records.h"

namespace stepscope::standin {

namespace cupti = inject::cupti;
namespace cuda = inject::cuda;

#define SAME_FIELD(Ours, ours, Theirs, theirs)                                                                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours::ours) == sizeof(Theirs::theirs) && \
                sizeof(Ours) <= sizeof(Theirs))
#define SAME_TIMES(Ours, Theirs)          \
  SAME_FIELD(Ours, start, Theirs, start); \
  SAME_FIELD(Ours, end, Theirs, end)
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))

// NOLINTBEGIN(bugprone-sizeof-expression): some of the fields are pointers.
SAME_FIELD(cupti::Record, kind, CUpti_Activity, kind);

SAME_TIMES(cupti::KernelRecord, Kernel);
SAME_FIELD(cupti::KernelRecord, device, Kernel, deviceId);
SAME_FIELD(cupti::KernelRecord, name, Kernel, name);
SAME_FIELD(cupti::KernelRecord, graph, Kernel, graphId);

SAME_TIMES(cupti::MemcpyRecord, Memcpy);
SAME_FIELD(cupti::MemcpyRecord, copy_kind, Memcpy, copyKind);
SAME_FIELD(cupti::MemcpyRecord, bytes, Memcpy, bytes);
SAME_FIELD(cupti::MemcpyRecord, device, Memcpy, deviceId);

SAME_TIMES(cupti::MemcpyRecord, PeerMemcpy);
SAME_FIELD(cupti::MemcpyRecord, copy_kind, PeerMemcpy, copyKind);
SAME_FIELD(cupti::MemcpyRecord, bytes, PeerMemcpy, bytes);
SAME_FIELD(cupti::MemcpyRecord, device, PeerMemcpy, deviceId);

SAME_TIMES(cupti::MemsetRecord, Memset);
SAME_FIELD(cupti::MemsetRecord, bytes, Memset, bytes);
SAME_FIELD(cupti::MemsetRecord, device, Memset, deviceId);
SAME_FIELD(cupti::MemsetRecord, memory_kind, Memset, memoryKind);

SAME_TIMES(cupti::SynchronizationRecord, Synchronization);
SAME_FIELD(cupti::SynchronizationRecord, type, Synchronization, type);

SAME_TIMES(cupti::GraphTraceRecord, GraphTrace);
SAME_FIELD(cupti::GraphTraceRecord, device, GraphTrace, deviceId);
SAME_FIELD(cupti::GraphTraceRecord, graph, GraphTrace, graphId);

SAME_FIELD(cupti::ResourceData, context, CUpti_ResourceData, context);
SAME_FIELD(cupti::ResourceData, descriptor, CUpti_ResourceData, resourceDescriptor);
SAME_FIELD(cupti::GraphData, graph, CUpti_GraphData, graph);
SAME_FIELD(cupti::GraphData, executable, CUpti_GraphData, graphExec);

SAME_FIELD(cuda::KernelNodeParameters, function, CUDA_KERNEL_NODE_PARAMS_v2, func);
SAME_FIELD(cuda::KernelNodeParameters, kernel, CUDA_KERNEL_NODE_PARAMS_v2, kern);
// NOLINTEND(bugprone-sizeof-expression)
static_assert(offsetof(cuda::KernelNodeParameters, grid) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, gridDimX));
static_assert(sizeof(cuda::KernelNodeParameters) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(sizeof(cuda::Uuid) == sizeof(CUuuid));

SAME_VALUE(cupti::kSuccess, CUPTI_SUCCESS);
SAME_VALUE(cupti::kEndOfBuffer, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME_VALUE(cupti::kNotInitialized, CUPTI_ERROR_NOT_INITIALIZED);
SAME_VALUE(cupti::kInsufficientPrivileges, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME_VALUE(cupti::kMultipleSubscribers, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_VALUE(cupti::Kind::kMemcpy, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_VALUE(cupti::Kind::kMemset, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_VALUE(cupti::Kind::kConcurrentKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(cupti::Kind::kPeerMemcpy, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME_VALUE(cupti::Kind::kSynchronization, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
SAME_VALUE(cupti::Kind::kGraphTrace, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
SAME_VALUE(cupti::kFlushForced, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_VALUE(cupti::kResourceDomain, CUPTI_CB_DOMAIN_RESOURCE);
SAME_VALUE(cupti::kGraphInstantiated, CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED);
SAME_VALUE(cupti::kHostDevice, INT_MAX);
SAME_VALUE(cuda::kSuccess, CUDA_SUCCESS);
SAME_VALUE(cuda::kKernelNode, CU_GRAPH_NODE_TYPE_KERNEL);
SAME_VALUE(cuda::kChildGraphNode, CU_GRAPH_NODE_TYPE_GRAPH);

#if CUPTI_API_VERSION >= 22
SAME_VALUE(cupti::kStateDomain, CUPTI_CB_DOMAIN_STATE);
SAME_VALUE(cupti::kFatalError, CUPTI_CBID_STATE_FATAL_ERROR);
static_assert(offsetof(cupti::StateData, result) == offsetof(CUpti_StateData, notification.result));
static_assert(offsetof(cupti::StateData, message) == offsetof(CUpti_StateData, notification.message));
#endif

}  // namespace stepscope::standin
