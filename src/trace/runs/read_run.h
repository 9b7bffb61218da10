#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/core/progress.h"
#include "knowledge/catalog/catalog.h"
#include "trace/runs/run.h"
#include "trace/timeline/timeline.h"

// From the paths that a user gives to a result for each rank. Files are read in parallel, and each trace is freed as
// soon as it has been reduced, so that many ranks need little more memory than a few.
namespace stepscope::runs {

struct Request {
  std::vector<std::string> paths;
  std::set<std::string> only;  // Where not empty, a folder is taken to hold just these files.
  std::vector<std::string> mapping_paths;
  std::string framework;     // An engine's id; empty or "auto" to recognise it.
  bool strict = false;       // Damage is an error.
  int threads = 0;           // 0: all that the process may use.
  double max_memory_gb = 0;  // For each file; 0 is the reader's default.
  bool finds_model_config = false;
};

// What --strict does: throws InputError for the first warning of damage.
void RefuseDamage(const Warnings& warnings);

// The untyped part of ReadRun: `reduce` keeps its result, and returns the number that the run has in its place.
Run<std::size_t> ReadNumbered(const Request& request, const catalog::Catalog& catalog, Progress& progress,
                              const std::function<std::size_t(const timeline::Timeline&)>& reduce);

// `reduce(timeline)` is called for each trace, on several threads at once, and must return data of its own: no views
// into the timeline. A trace's identity is settled only when all are read, and one that proves to be of another run is
// dropped. Throws InputError, or Cancelled.
template <typename Function>
auto ReadRun(const Request& request, const catalog::Catalog& catalog, Progress& progress, Function reduce) {
  using Result = std::invoke_result_t<Function, const timeline::Timeline&>;
  std::mutex mutex;
  std::deque<Result> results;
  Run<std::size_t> numbered = ReadNumbered(request, catalog, progress, [&](const timeline::Timeline& timeline) {
    Result result = reduce(timeline);
    const std::lock_guard lock(mutex);
    results.push_back(std::move(result));
    return results.size() - 1;
  });
  Run<Result> run{std::move(static_cast<RunFacts&>(numbered))};
  for (auto& [identity, number] : numbered.traces)
    run.traces.emplace_back(std::move(identity), std::move(results[number]));
  return run;
}

}  // namespace stepscope::runs
