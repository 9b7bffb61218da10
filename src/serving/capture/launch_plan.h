#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/os/child.h"
#include "serving/capture/options.h"

namespace stepscope::capture {

// A user's command, with what its engine needs in order to be profiled.
struct LaunchPlan {
  os::Child::Options child;
  std::vector<std::string> notes;  // What was changed, for the user.
};

// Whether the engine must be told at launch where to write, and the command does not tell it. Throws InputError where
// the flag cannot be added.
bool NeedsTraceFolder(const server::Server& server, const ProfileOptions& options);

// A server that needs an admin key and has none is given a random one.
void ProvideAdminKey(server::Server& server);

// `trace_folder` is in the server's terms, and empty unless NeedsTraceFolder().
LaunchPlan PlanLaunch(const server::Server& server, const ProfileOptions& options, const ProfilerOptions& profiler,
                      const std::filesystem::path& trace_folder);

// The place of "run" in `docker run` or `podman run`; the end where the command starts no container.
std::vector<std::string>::const_iterator FindContainerRun(const std::vector<std::string>& command);
std::string ShellLine(const std::vector<std::string>& words);

}  // namespace stepscope::capture
