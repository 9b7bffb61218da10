#pragma once

#include <optional>
#include <vector>

#include "analysis/triage/run_analysis.h"
#include "app/api/input.h"
#include "base/core/progress.h"
#include "diagnosis/servers/analysis.h"
#include "report/html/detail.h"

namespace stepscope::api {

struct AnalysisRequest {
  Input input;
  std::optional<int> rank;  // The rank that findings describe. The default is the lowest.
  std::optional<triage::TypicalRequest> typical_request;
  std::string benchmark;                       // The file of an unprofiled result for the same load, or empty.
  std::string model_config;                    // A file, a folder or a cached model's name, or empty.
  std::optional<std::int64_t> batch, context;  // For decode steps whose size the trace does not give.
  std::optional<Nanos> step_time;              // The decode step without the profiler.
  std::string gpu;                             // Names the GPU of the servers that have no trace, or is empty.
  std::optional<double> bandwidth;             // In TB/s. It replaces the catalogue's for any GPU.
  floors::Parallel parallel;
  bool page = false;  // Keep what the page's timeline and flame graph need.
};

// This is what `triage` and `explain` report.
struct Analysis {
  triage::RunAnalysis run;  // It has no traces and no servers if the input has only logs, metrics or a history.
  std::vector<html::Detail> details;  // One for each of run.traces. They are empty unless a page was asked for.
  // What logs, metrics and histories show. An entry describes the same server as the one of run.servers with its name.
  std::vector<servers::Analysis> servers;
};

// Returns nothing for an empty name. Throws InputError if the config cannot be found or read.
std::optional<llm::Config> LoadModelConfig(const std::string& name);

Analysis Analyse(const AnalysisRequest& request, Progress& progress);

}  // namespace stepscope::api
