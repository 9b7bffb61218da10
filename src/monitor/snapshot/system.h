// File and /proc access for both sides. The injected library cannot link src/base, and must not throw at a full disk.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

// Nothing if it cannot be read, is no plain file, or is larger than any snapshot.
std::optional<std::string> ReadPlainFile(const std::string& path);

// Writes beside `path`, then renames. Returns 0 or an errno; a failure leaves the old content.
int ReplaceFile(const std::string& path, std::string_view content);

std::int64_t EpochNs();
ProcessId ThisProcess();
// False for a zombie, and for another process that has taken the pid.
bool IsAlive(ProcessId process);

}  // namespace stepscope::snapshot
