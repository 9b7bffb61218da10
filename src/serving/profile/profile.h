#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/progress.h"
#include "serving/profile/options.h"

namespace stepscope::profile {

struct Profile {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> traces;  // The complete traces, one rank in each. For a pair, the formal server's.
  std::vector<std::filesystem::path> mapping_traces;
  std::vector<std::filesystem::path> other_files;  // Other files that the engine wrote.
  std::filesystem::path formal_folder;             // These two are empty unless it is a pair.
  std::filesystem::path mapping_folder;
  std::optional<bench::BenchResult> benchmark;
  // This is empty if every rank's trace is complete. Otherwise, report on the other ranks and then fail with it.
  std::string problem;
};

// Launches the server if there is a command, checks its accuracy, records it, and stops what it launched. If it throws
// Error or Cancelled, the folder keeps whatever was recorded and its manifest says what went wrong. It forks
// (os::Companion), so no other thread may be running.
Profile RunProfile(ProfileOptions options, const TraceFormats& formats, Progress& progress);

}  // namespace stepscope::profile
