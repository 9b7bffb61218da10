#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/observer/options.h"
#include "serving/handover/wrapper_facts.h"
#include "serving/server/launch_plan.h"

namespace stepscope::observer {

// What a later `stepscope profile --url` needs of an engine that `run` launches.
struct Profiling {
  std::optional<server::ProfilerNeeds> needs;  // Only with --allow-profile.
  handover::WrapperFacts facts;
  std::string note;  // Without --allow-profile: that the engine will refuse a capture, if so.
};

// Throws Error.
Profiling PlanProfiling(const std::vector<std::string>& command, const engines::Engine& engine,
                        const RunOptions& options);

}  // namespace stepscope::observer
