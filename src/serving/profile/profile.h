#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/progress.h"
#include "serving/profile/options.h"
#include "serving/profile/trace_formats.h"

namespace stepscope::profile {

struct Profile {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> traces;  // Whole, and one rank's each. Of the formal server, for a pair.
  std::vector<std::filesystem::path> mapping_traces;
  std::vector<std::filesystem::path> other_files;  // That the engine wrote.
  std::filesystem::path formal_folder;             // These two are empty unless it is a pair.
  std::filesystem::path mapping_folder;
  std::optional<bench::BenchResult> benchmark;
  // Empty where every rank's file is whole. Otherwise the command should report on the rest, and then fail with this.
  std::string problem;
};

// Launches the server if there is a command, checks its accuracy, captures, and stops what it launched.
// Throws Error or Cancelled; the folder then keeps whatever was captured, and its manifest says what went wrong.
// It forks (os::Companion), so no other thread may be running.
Profile RunProfile(ProfileOptions options, const TraceFormats& formats, Progress& progress);

}  // namespace stepscope::profile
