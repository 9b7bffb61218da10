// Turns a user's launch line into the command to run. A caller says what it needs of the server, and the engine's
// description says which flags and variables give that.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/os/process.h"
#include "knowledge/engines/engine.h"
#include "serving/server/launch_edit.h"
#include "serving/server/launch_line.h"

namespace stepscope::server {

// What makes the profiler's routes work.
struct ProfilerNeeds {
  std::string launch_config;  // The value of the engine's profiler flag. Empty unless NeedsProfilerFlag().
  std::string admin_key;      // The user's, else from ChooseAdminKey().
};

struct LaunchNeeds {
  bool metrics = false;            // Its Prometheus page.
  bool unbuffered_output = false;  // Python holds back what goes to a pipe, and loses it in a crash.
  std::optional<ProfilerNeeds> profiler;
  std::vector<std::pair<std::string, std::string>> variables;  // Set as they are.
  bool stopped_by_signal = false;  // A container must then end with its command, and stay down.
  std::string shared_folder;       // One of ours that it writes to, under the same absolute path.
};

struct LaunchPlan {
  os::Command command;
  std::vector<std::string> notes;  // What was changed for the engine's sake, in words for the user.
};

// Leading NAME=value words go to the environment. Throws InputError where no program follows them.
LaunchPlan PlanLaunch(const std::vector<std::string>& words, const engines::Engine& engine, const LaunchNeeds& needs);

// Adds --rm to a container that has a name, which would otherwise stay taken.
Words Relaunchable(Words words);

// Whether the engine must be told at launch where to write traces, and the line does not tell it. Throws InputError
// where the flag cannot be added.
bool NeedsProfilerFlag(const LaunchLine& line, const engines::Engine& engine);

// For a server that was given no admin key: our environment's, else a random one. Empty where the engine needs none.
std::string ChooseAdminKey(const engines::Engine& engine);

}  // namespace stepscope::server
