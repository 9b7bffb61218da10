// Clients append to their files, so a file often holds runs of servers that have since been replaced. Pooling those
// with the newest runs would hide a change as noise. A run is outdated once its load has been run again with another
// model, tag or server settings, or by a later invocation whose figures are plainly different. The other runs of an
// outdated configuration or invocation go with it, whatever their loads.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/results/result.h"

namespace stepscope::results {

// `runs` are those of `path`, oldest first, and stay so. Adds a sentence to `notes` for each kind of run that it
// removes.
void DropOutdatedRuns(std::vector<Run>& runs, const std::string& path, std::vector<std::string>& notes);

// "another model", "other server settings (tp_size)" and the like. Empty for runs of one server.
std::string DifferenceOfServers(const Run& a, const Run& b);

}  // namespace stepscope::results
