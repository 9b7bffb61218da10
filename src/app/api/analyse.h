#pragma once

#include <optional>
#include <vector>

#include "analysis/triage/run_analysis.h"
#include "app/api/input.h"
#include "base/core/progress.h"
#include "report/html/detail.h"

namespace stepscope::api {

struct AnalysisRequest {
  Input input;
  std::optional<int> rank;  // The one that findings are of; by default the lowest.
  std::optional<triage::Workload> workload;
  std::string benchmark;                       // The file of an unprofiled result for the same load, or empty.
  std::string model_config;                    // A file, a folder or a cached model's name. Empty: the run's own.
  std::optional<std::int64_t> batch, context;  // Of decode steps, where the trace does not say.
  bool page = false;                           // Keep what the page's timeline and flame graph need.
};

// What `triage` and `explain` report.
struct Analysis {
  triage::RunAnalysis run;
  std::vector<html::Detail> details;  // One for each of run.traces; empty ones unless a page was asked for.
};

// Nothing for an empty name.
std::optional<llm::Config> LoadModelConfig(const std::string& name);

Analysis Analyse(const AnalysisRequest& request, Progress& progress);

}  // namespace stepscope::api
