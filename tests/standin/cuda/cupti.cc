// The CUPTI double's interface, and the calls that it forbids.
#include <utility>

#include "tests/standin/cuda/double.h"
#include "tests/standin/cuda/graph.h"

namespace stepscope::standin {
namespace {

// Runs `body` under the lock, unless the script has made the function fail.
template <typename Body>
CUptiResult Call(const std::string& function, Body body) {
  Double& cupti = TheDouble();
  const std::lock_guard lock(cupti.mutex);
  const auto failure = cupti.failures.find(function);
  if (cupti.shut_down) return CUPTI_ERROR_NOT_INITIALIZED;
  return failure != cupti.failures.end() ? failure->second : body(cupti);
}

template <typename Body>
CUptiResult Do(const std::string& function, Body body) {
  return Call(function, [&](Double& cupti) {
    body(cupti);
    return CUPTI_SUCCESS;
  });
}

}  // namespace

extern "C" {

CUptiResult cuptiGetVersion(uint32_t* version) {
  return Do(__func__, [&](Double& cupti) { *version = cupti.version; });
}

// cupti_callbacks.h: one subscriber at a time.
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  return Call(__func__, [&](Double& cupti) {
    if (cupti.subscriber != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    cupti.subscriber = callback;
    *handle = reinterpret_cast<CUpti_SubscriberHandle>(callback);
    return CUPTI_SUCCESS;
  });
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  return Do(__func__, [&](Double& cupti) {
    if (handle != reinterpret_cast<CUpti_SubscriberHandle>(cupti.subscriber)) Forbid("ending another's subscription");
    cupti.subscriber = nullptr;
    cupti.callbacks.clear();
  });
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API) Forbid("a callback on every call");
  return Do(__func__, [&](Double& cupti) {
    cupti.callbacks.emplace(domain, id);
    if (enable == 0) cupti.callbacks.erase({domain, id});
  });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
  return Do(__func__, [&](Double& cupti) {
    cupti.requested = requested;
    cupti.completed = completed;
  });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) Forbid("KERNEL serialises all kernels");
  if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) Forbid("a record for every call");
  return Do("cuptiActivityEnable/" + std::to_string(kind), [&](Double& cupti) {
    if (cupti.requested == nullptr) Forbid("enabling records before registering for buffers");
    cupti.enabled.insert(kind);
    cupti.traces_whole_graphs |= kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
  });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return Do(__func__, [&](Double& cupti) { cupti.enabled.erase(kind); });
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (in_callback) Forbid("a flush from a callback");
  if (const CUptiResult failure = Do(__func__, [](Double&) {})) return failure;
  {
    // Graphsignal's authors saw flushes block for minutes under tensor parallelism.
    std::unique_lock lock(TheDouble().mutex);
    TheDouble().changed.wait(lock, [] { return !TheDouble().flush_stalls; });
  }
  Drain((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushPeriod(uint32_t) {
  return Do(__func__, [](Double&) {});
}

// cupti_activity.h: reading resets the count.
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  return Do(__func__, [&](Double& cupti) { *dropped = std::exchange(cupti.dropped, 0); });
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  return Do(__func__, [&](Double&) { *time = Stamp(ClockNs()); });
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return Do(__func__, [&](Double& cupti) { cupti.clock = clock; });
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t* id) {
  return Do(__func__, [&](Double&) { *id = graph->number * 2; });
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t* id) {
  return Do(__func__, [&](Double&) { *id = reinterpret_cast<CUgraph>(executable)->number * 2 + 1; });
}

CUptiResult cuptiFinalize() { Forbid("cuptiFinalize waits for every context, and has crashed with graphs"); }
}

}  // namespace stepscope::standin
