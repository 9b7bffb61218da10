// The engine process's side of a snapshot folder. Tests use it to play a process:
//
//   Snapshot snapshot{.process = ThisProcess(), .rank = 0};  // Any other id reads as a process that has died.
//   snapshot.figures.kernels.push_back({"gemm", 3, 9000});
//   Publish(folder.path(), snapshot);
#pragma once

#include <optional>
#include <string>

#include "monitor/snapshot/snapshot.h"
#include "monitor/snapshot/system.h"

namespace stepscope::snapshot {

// Replaces the process's file in one step, so that a reader, or a crash, never meets half of it.
// Returns 0 or an errno; on failure the previous snapshot stays.
int Publish(const std::string& folder, const Snapshot& snapshot);

// Carry it out, then publish with `acknowledged` set to its number. Nothing before the first request.
std::optional<Request> ReadRequest(const std::string& folder);

}  // namespace stepscope::snapshot
