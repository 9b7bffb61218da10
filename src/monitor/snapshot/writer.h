// The injected library's side of a snapshot folder. Tests also use it to imitate an engine's process.
#pragma once

#include <optional>
#include <string>

#include "monitor/snapshot/snapshot.h"
#include "monitor/snapshot/system.h"

namespace stepscope::snapshot {

// Replaces the process's file atomically, so that a reader never sees half of it, even after a crash. Returns 0 or an
// errno; on failure the previous snapshot stays.
int Publish(const std::string& folder, const Snapshot& snapshot);

// Returns the latest request, if any. Carry it out, and then publish with `acknowledged` set to its number.
std::optional<Request> ReadRequest(const std::string& folder);

}  // namespace stepscope::snapshot
