// Decides which runs in a file are repeats of each other.
//
// Clients append to their files, so a file often holds runs of servers that have since been replaced. Pooling those
// with the newest runs would hide a change as noise. A run is outdated once its load has been run again with a
// different model, tag or server settings, or by a later invocation with clearly different figures. The other runs of
// an outdated configuration or invocation are dropped with it, whatever their loads.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/results/result.h"

namespace stepscope::results {

// `runs` are the runs of `path`, oldest first, and keep their order. Adds a sentence to `notes` for each reason to drop
// some.
void DropOutdatedRuns(std::vector<Run>& runs, const std::string& path, std::vector<std::string>& notes);

// Returns a text such as "a different model", or nothing if the runs are of the same server.
std::string DifferenceOfServers(const Run& a, const Run& b);

}  // namespace stepscope::results
