#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "trace/model/trace.h"

namespace stepscope::model {

enum class CallKind : std::uint8_t {
  kOther,
  kKernelLaunch,
  kGraphLaunch,
  kMemcpy,
  kMemset,
  kSynchronize,
  kBeginCapture,
  kEndCapture,
};

// Classifies a runtime or driver call of CUDA, HIP or Intel's XPU by its name.
CallKind KindOfCall(std::string_view name);

// Returns the kind of each of trace.calls.
std::vector<CallKind> KindsOfCalls(const Trace& trace);

}  // namespace stepscope::model
