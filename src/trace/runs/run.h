#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/core/warning.h"
#include "knowledge/engines/file_name.h"
#include "knowledge/llm/files.h"
#include "trace/runs/server_arguments.h"
#include "trace/runs/unprofiled.h"

namespace stepscope::runs {

// Which trace a result is of.
struct Identity {
  std::string path;
  int rank = 0;
  bool rank_known = false;
  engines::Coordinates coordinates;
  // Traces with the same number were recorded together, each by another rank. Only they may be compared.
  int recording = 0;
  std::optional<int> world_size;
  std::string engine;  // Its id, or empty.
  std::string device;  // Its name, or empty.
  bool partial = false;
  bool synthetic = false;
};

struct RunFacts {
  ServerArguments server_arguments;
  std::optional<llm::ConfigFiles> model_config;  // The one beside the traces, else that of the model which they name.
  std::vector<Unprofiled> unprofiled;            // What `profile` measured beside the traces, if anything.
  std::vector<int> missing_ranks;
  Warnings warnings;
  std::set<std::string> other_runs;  // The files of a folder's older runs, which were left out.
};

template <typename Result>
struct Run : RunFacts {
  // By rank, and for one rank in the order of recording.
  std::vector<std::pair<Identity, Result>> traces;
};

}  // namespace stepscope::runs
