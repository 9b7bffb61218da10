#pragma once

#include <filesystem>

#include "base/warning.h"
#include "engines/server.h"

namespace stepscope::capture {

// What is known to spoil a capture on AMD GPUs, for a server on this machine or in a container that `command` starts.
// `root` stands for "/".
Warnings RocmTraps(const engines::Server& server, const std::vector<std::string>& command,
                   const std::filesystem::path& root = "/");

}  // namespace stepscope::capture
