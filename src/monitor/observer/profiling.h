#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/observer/options.h"
#include "serving/handover/wrapper_facts.h"
#include "serving/server/launch_plan.h"

namespace stepscope::observer {

// What a later capture needs of an engine that `run` launches, whether `stepscope profile --url` or the user starts it.
struct Profiling {
  std::optional<server::ProfilerNeeds> needs;  // Only with --allow-profile.
  handover::WrapperFacts facts;
  std::string note;  // What the user should know at launch about profiling this server.
  // Why the injected library is left out although --no-inject was not given. Empty where it is loaded.
  std::string why_not_injected;
};

// Throws Error.
Profiling PlanProfiling(const std::vector<std::string>& command, const engines::Engine& engine,
                        const RunOptions& options);

}  // namespace stepscope::observer
