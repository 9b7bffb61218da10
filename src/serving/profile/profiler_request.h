#pragma once

#include <filesystem>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"
#include "serving/profile/options.h"

// Translates the profiler's options into each engine's own fields.
namespace stepscope::profile {

// Returns the body of /start_profile. `version` is the engine's version, or empty if it is not known.
Json StartBody(const engines::Engine& engine, std::string_view version, const ProfilerOptions& options,
               const std::filesystem::path& server_folder);

// Returns the value of the flag that configures the engine's profiler at launch.
Json LaunchConfig(const engines::Engine& engine, const ProfilerOptions& options,
                  const std::filesystem::path& server_folder);

// Returns enough steps for a recording by stage to finish, given that only some steps belong to the awaited stage.
int StepsForBothStages(const ProfilerOptions& options);

// Returns a warning for each option that the user gave and this engine will not receive.
Warnings UnusedOptions(const engines::Engine& engine, const ProfilerOptions& options, bool configured_at_launch);

}  // namespace stepscope::profile
