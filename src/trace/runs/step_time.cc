#include "trace/runs/step_time.h"

#include <fmt/core.h>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::runs {

Nanos ParseStepTime(std::string_view text) {
  text = Trim(text);
  // A bare number would count as seconds, which nobody means here.
  const Nanos time = text.ends_with('s') ? ParseDuration(Replaced(std::string(text), " ", ""), "--step-time") : 0;
  if (time > 0) return time;
  throw InputError(fmt::format("--step-time is \"{}\". Give a time above 0 with its unit, such as 12.5ms or 800us.",
                               Printable(text)));
}

bool IsBelievableStepTime(Nanos time, Nanos period, Nanos compute) {
  // The profiler never speeds a step up, but a client's own delays add a little. It also slows kernels down
  // only a little.
  constexpr double kMaxOfPeriod = 1.15, kMinOfCompute = 0.7;
  return time <= Scaled(period, kMaxOfPeriod) && time >= Scaled(compute, kMinOfCompute);
}

}  // namespace stepscope::runs
