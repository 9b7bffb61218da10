#pragma once

#include <filesystem>

#include "base/core/warning.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// What is known to spoil a capture on AMD GPUs, for a server on this machine or in a container that `command` starts.
// `root` stands for "/".
Warnings RocmWarnings(const server::Server& server, const std::vector<std::string>& command,
                      const std::filesystem::path& root = "/");

}  // namespace stepscope::profile
