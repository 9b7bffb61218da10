// Turns a user's launch command into the command to run. The caller says what it needs from the server, and the
// engine's traits say which flags and variables provide that.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/os/process.h"
#include "knowledge/engines/engine.h"
#include "serving/server/launch_command.h"

namespace stepscope::server {

// What a server needs at launch for its profiler's routes to work.
struct ProfilerNeeds {
  std::string launch_config;  // The value of the engine's profiler flag. Empty unless NeedsProfilerFlag().
  std::string admin_key;      // The user's key, or else the result of ChooseAdminKey().
};

struct LaunchNeeds {
  bool metrics = false;            // The server must serve Prometheus metrics.
  bool request_timing = false;     // Its replies should have their timing, which changes what every client gets.
  bool unbuffered_output = false;  // Python buffers output to a pipe, and loses it in a crash.
  std::optional<ProfilerNeeds> profiler;
  std::vector<std::pair<std::string, std::string>> variables;  // These are added to the environment unchanged.
  bool stopped_by_signal = false;  // A container must then end with its command, and not restart.
  std::string shared_folder;       // A folder of ours that the server writes to, under the same absolute path.
};

struct LaunchPlan {
  os::Command command;
  std::vector<std::string> notes;  // What was changed in the command, in words for the user.
  Words optional_flags;            // Switches that we added, and that the installed release may refuse.
};

// Leading NAME=value words go to the environment. Throws InputError if no program follows them.
LaunchPlan PlanLaunch(const LaunchCommand& parsed, const engines::Engine& engine, const LaunchNeeds& needs);

// Adds --rm to a named container, whose name would otherwise still be taken at the next launch.
Words MakeRelaunchable(Words words);

// Returns whether the engine must be told at launch where to write traces, and the command does not tell it. Throws
// InputError if the flag cannot be added.
bool NeedsProfilerFlag(const LaunchCommand& parsed, const engines::Engine& engine);

// Returns the admin key in our environment, or else a random one. It is empty if the engine needs none.
std::string ChooseAdminKey(const engines::Engine& engine);

}  // namespace stepscope::server
