#pragma once

#include <filesystem>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"
#include "serving/profile/options.h"

// Puts the profiler's options into each engine's words.
namespace stepscope::profile {

// The body of /start_profile. `version` is the engine's, or empty.
Json StartBody(const engines::Engine& engine, std::string_view version, const ProfilerOptions& options,
               const std::filesystem::path& server_folder);

// The value of the engine's launch flag.
Json LaunchConfig(const engines::Engine& engine, const ProfilerOptions& options,
                  const std::filesystem::path& server_folder);

// Enough for a capture by stage to end: not all the steps of a mixed load are of the stage that is waited for.
int StepsForBothStages(const ProfilerOptions& options);

// One for each thing that the user asked for and this engine will not be told.
Warnings UnusedOptions(const engines::Engine& engine, const ProfilerOptions& options, bool told_at_launch);

}  // namespace stepscope::profile
