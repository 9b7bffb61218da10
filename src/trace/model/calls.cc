#include "trace/model/calls.h"

#include "base/core/text.h"

namespace stepscope::model {

CallKind KindOfCall(std::string_view name) {
  if (Contains(name, "GraphLaunch")) return CallKind::kGraphLaunch;
  if (Contains(name, "BeginCapture")) return CallKind::kBeginCapture;
  if (Contains(name, "EndCapture")) return CallKind::kEndCapture;
  if (Contains(name, "Graph")) return CallKind::kOther;  // Calls such as cudaGraphAddMemcpyNode only build a graph.
  if (Contains(name, "Launch") && Contains(name, "Kernel")) return CallKind::kKernelLaunch;
  if (Contains(name, "Memcpy")) return CallKind::kMemcpy;
  if (Contains(name, "Memset")) return CallKind::kMemset;
  // Freeing device memory waits for all queued work.
  if (Contains(name, "Synchronize") || name == "cudaFree" || name == "hipFree") return CallKind::kSynchronize;
  if (name == "urQueueFinish" || name == "urEventWait") return CallKind::kSynchronize;
  return CallKind::kOther;
}

std::vector<CallKind> KindsOfCalls(const Trace& trace) {
  PerName<CallKind> known;
  std::vector<CallKind> kinds;
  kinds.reserve(trace.calls.size());
  for (const Call& call : trace.calls) {
    kinds.push_back(known.Get(call.name, [&] { return KindOfCall(trace[call.name]); }));
  }
  return kinds;
}

}  // namespace stepscope::model
