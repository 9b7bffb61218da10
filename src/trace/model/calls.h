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

// For the runtime and driver names of CUDA, HIP and Intel's XPU alike.
CallKind KindOfCall(std::string_view name);

// One for each of trace.calls.
std::vector<CallKind> KindsOfCalls(const Trace& trace);

}  // namespace stepscope::model
