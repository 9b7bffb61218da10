#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/warning.h"
#include "knowledge/engines/engine.h"
#include "serving/load/dataset.h"
#include "serving/load/summary.h"

namespace stepscope::load {

// One load at one concurrency: what was asked for, and what came of it. It holds no key.
struct BenchRun {
  std::string tag;
  std::string backend;
  const engines::Engine* engine = &engines::UnknownEngine();
  std::string model;
  DatasetOptions dataset;
  std::optional<double> request_rate;  // For these two, nothing is no limit.
  std::optional<int> max_concurrency;
  std::optional<int> beam_width;
  bool profiled = false;
  bool interrupted = false;  // The figures are of the requests that had ended by then.

  Summary summary;
  std::optional<double> accept_length;
  Json server_info;              // As the server gave it after the run.
  std::vector<Record> requests;  // Only where details were asked for.
};

struct BenchResult {
  std::vector<BenchRun> runs;
  Warnings warnings;
  std::vector<std::filesystem::path> files;  // The JSONL file, then any CSV file.
};

}  // namespace stepscope::load
