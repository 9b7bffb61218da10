#pragma once

#include "base/core/pattern.h"

namespace stepscope::engines {

// Patterns that classify the frames of a Python stack. resources/frames.toml explains each.
struct FrameRules {
  Pattern hidden, shared, enclosing_operators, enclosing_modules;
  Pattern input_waits, rank_waits, launch_code, guard_checks, compiled_regions, host_collectives, stack_waits;
};
const FrameRules& Frames();

}  // namespace stepscope::engines
