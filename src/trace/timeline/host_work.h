#pragma once

#include <span>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Where the model ran on the CPU, fills `host_work`, `kernels` with the operators' names, and each step's `busy`.
void FindHostWork(Timeline& timeline, const catalog::Catalog& catalog);

// What begins in the step's period.
std::span<const HostWork> HostWorkOf(const Timeline& timeline, const Step& step);

// "Ascend" where the trace is of a device whose events we do not read; else empty.
std::string_view UnreadDevice(const model::Trace& trace);

}  // namespace stepscope::timeline
