#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "serving/profile/profile.h"
#include "serving/tune/candidates.h"

namespace stepscope::tune {

struct TuneOptions {
  std::vector<std::string> command;
  server::Connection connection;
  bench::BenchOptions bench;
  bool sizes_runs = true;  // True if the user gave no --num-prompts, so the number of prompts follows the load.
  std::optional<accuracy::EvaluationOptions> evaluation;
  std::string objective;
  std::vector<std::string> vary, tries;  // The values of --vary and --try, as typed.
  bool allow_lossy = false;
  bool profile = true;
  std::vector<std::string> path_maps;
  Nanos budget = 0;
  std::string output_dir;
  double shutdown_timeout_s = 10;
  // The flags that shape the workload, as typed. A search resumes only with the same ones.
  std::vector<std::string> load_flags;
};

// The work that a search needs from the offline wing and from the GPU sensors, which this folder may not include.
struct Dependencies {
  profile::TraceFormats formats;
  // Returns the changes that the findings of a profile recommend, largest predicted gain first.
  std::function<std::vector<Candidate>(const profile::Profile&)> analyse_profile;
  // Returns the memory in use on all of this machine's GPUs, in bytes.
  std::function<double()> gpu_memory_used;
};

}  // namespace stepscope::tune
