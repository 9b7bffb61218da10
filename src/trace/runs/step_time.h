#pragma once

#include <string_view>

#include "base/core/units.h"

// The time of a step without the profiler, which users know as a number.
namespace stepscope::runs {

// Parses one value of --step-time, such as "12.5ms". Throws InputError.
Nanos ParseStepTime(std::string_view text);

// Returns whether a step that the trace shows with this period and compute time can take `time` without the profiler.
bool IsBelievableStepTime(Nanos time, Nanos period, Nanos compute);

}  // namespace stepscope::runs
