#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/observer/options.h"
#include "serving/handover/wrapper_facts.h"
#include "serving/server/launch_plan.h"

namespace stepscope::observer {

// What `run` must arrange at launch so that the server can be profiled later, by `stepscope profile --url` or by the
// user.
struct Profiling {
  std::optional<server::ProfilerNeeds> needs;  // This is set only with --allow-profile.
  handover::WrapperFacts facts;
  std::string note;  // What the user should know at launch about profiling this server.
  // The reason why the library is not injected although --no-inject was not given, or "" if it is injected.
  std::string why_not_injected;
};

// `line` is the parsed `command`. Throws Error.
Profiling PlanProfiling(const std::vector<std::string>& command, const server::LaunchCommand& line,
                        const RunOptions& options);

}  // namespace stepscope::observer
