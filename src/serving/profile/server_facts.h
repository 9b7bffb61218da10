#pragma once

#include <filesystem>

#include "serving/profile/client_log.h"
#include "serving/profile/folders.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// Writes server_args.json and, if the model is on this machine, a copy of its config.
void StoreServerFacts(const server::Server& server, const std::filesystem::path& folder, const PathMap& paths,
                      ClientLog& log);

}  // namespace stepscope::profile
