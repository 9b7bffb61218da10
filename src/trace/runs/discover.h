#pragma once

#include <string>
#include <vector>

#include "trace/runs/archives.h"
#include "trace/runs/read_run.h"
#include "trace/runs/servers.h"

namespace stepscope::runs {

// Returns the servers and trace files that the request's paths stand for: each file that is named, and the newest run
// of each server in a folder or an archive. Adds to the run's warnings and other runs. Throws InputError if a path is
// missing or a folder has no trace.
std::vector<ServerFiles> DiscoverServers(const Request& request, Archives& archives, RunFacts& run);

// Names each of several servers by the part of its folder's path that tells it from the others.
void NameServers(std::vector<ServerFiles>& servers, const Archives& archives);

// Returns every trace in these files and folders, of whichever run.
std::vector<TraceFile> DiscoverAll(const std::vector<std::string>& paths, Archives& archives, Warnings& warnings);

}  // namespace stepscope::runs
