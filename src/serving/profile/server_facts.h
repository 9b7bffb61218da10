#pragma once

#include <filesystem>

#include "serving/profile/folders.h"
#include "serving/profile/journal.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// Writes server_args.json and, where the model is on this machine, a copy of its config.
void StoreServerFacts(const server::Server& server, const std::filesystem::path& folder, const PathMap& paths,
                      Journal& journal);

}  // namespace stepscope::profile
