#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "serving/server/server.h"

// Finds settings of a server's machine or process that would spoil a recording.
namespace stepscope::profile {

// Throws EnvironmentError if the server runs with a variable under which profiling would crash it. This searches what
// the server reports, its launch command, and the environment of its processes on this machine.
void RefuseHarmfulVariables(const server::Server& server, const std::vector<std::string>& launched_words);

// Warns of settings that are known to spoil a recording on AMD GPUs, for a server on this machine or in a container
// that `command` starts. Tests replace `root`.
Warnings RocmWarnings(const server::Server& server, const std::vector<std::string>& command,
                      const std::filesystem::path& root = "/");

}  // namespace stepscope::profile
