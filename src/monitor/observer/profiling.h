#pragma once

#include <optional>
#include <string>
#include <vector>

#include "monitor/observer/observer.h"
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

// Returns what `stepscope profile` needs to know about the running server.
handover::WrapperFacts CurrentFacts(Setup& setup);
// Lends CUPTI to a capture, or takes it back. Returns the reason for a failure, or "".
std::string LendCupti(Setup& setup, bool yield);

}  // namespace stepscope::observer
