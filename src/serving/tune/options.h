#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "serving/profile/options.h"
#include "serving/profile/profile.h"
#include "serving/tune/candidates.h"

namespace stepscope::tune {

struct TuneOptions {
  std::vector<std::string> command;
  server::Connection connection;
  bench::BenchOptions bench;
  bool sizes_runs = true;  // The user gave no number of prompts, so it follows the load.
  std::optional<accuracy::EvaluationOptions> evaluation;
  std::string objective;
  std::vector<std::string> vary, tries;  // As typed.
  bool allow_lossy = false;
  bool profile = true;
  std::vector<std::string> path_maps;
  Nanos budget = 0;
  std::string output_dir;
  double shutdown_timeout_s = 10;
  std::vector<std::string> load_flags;  // As typed. A search resumes only with the same.
};

// What the program's other parts do for a search.
struct Helpers {
  profile::TraceFormats formats;
  // The changes of a profile's findings, the largest gain first.
  std::function<std::vector<Candidate>(const profile::Profile&)> advise;
  // Of all this machine's GPUs, in bytes.
  std::function<double()> gpu_memory_used;
};

}  // namespace stepscope::tune
