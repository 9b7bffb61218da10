// Access to files and /proc. It repeats a little of src/base, which the injected library cannot link, and it does not
// throw on a full disk.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

// Returns nothing if the file cannot be read, is not a regular file, or is larger than any snapshot.
std::optional<std::string> ReadPlainFile(const std::string& path);

// Writes a file beside `path` and renames it. Returns 0 or an errno; a failure leaves the old content.
int ReplaceFile(const std::string& path, std::string_view content);

std::int64_t EpochNs();
ProcessId ThisProcess();
// Returns false for a zombie, and for another process that has reused the pid.
bool IsAlive(ProcessId process);

}  // namespace stepscope::snapshot
