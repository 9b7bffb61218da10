#pragma once

#include <string>
#include <vector>

#include "base/core/progress.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::api {

// Reads the database that `stepscope run` recorded, an hour at a time. Runs of one command on one host are starts of
// one server, unless they ran at the same time. Throws InputError or Cancelled.
std::vector<servers::Evidence> ReadHistory(const std::string& path, Progress& progress);

}  // namespace stepscope::api
