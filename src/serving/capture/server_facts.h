#pragma once

#include <filesystem>

#include "serving/capture/folders.h"
#include "serving/capture/journal.h"
#include "serving/server/server.h"

namespace stepscope::capture {

// Writes server_args.json and, where the model is on this machine, a copy of its config.
void StoreServerFacts(const server::Server& server, const std::filesystem::path& folder, const PathMap& paths,
                      Journal& journal);

}  // namespace stepscope::capture
