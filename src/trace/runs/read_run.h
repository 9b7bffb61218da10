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

// Turns the paths that a user gives into a result for each rank. Files are read in parallel, and each trace is freed as
// soon as it has been reduced to its result, so that many ranks need little more memory than a few.
namespace stepscope::runs {

class Archives;

struct Request {
  std::vector<std::string> paths;
  std::set<std::string> only;  // If not empty, only these files of a folder are considered.
  std::vector<std::string> mapping_paths;
  std::string framework;     // An engine's id, or empty or "auto" to detect the engine.
  std::string step_start;    // Part of the name of a kernel that begins each step, or empty to infer the steps.
  bool strict = false;       // Damaged input is an error.
  int threads = 0;           // 0 means all that the process may use.
  double max_memory_gb = 0;  // The limit for each file. 0 means the reader's default.
  bool finds_model_config = false;
  // If this is false, the servers in one folder count as separate runs, unless they are in sibling folders such as
  // prefill/ and decode/. Only the newest run is then read, and the rest are listed in RunFacts::other_runs.
  bool reads_all_servers = false;
  Archives* archives = nullptr;  // Set by a caller that reads the same archives, so that they are unpacked only once.
};

// Throws InputError for the first warning about damage, as --strict asks.
void ThrowIfDamaged(const Warnings& warnings);

// This is the part of ReadRun that needs no template. `reduce` stores its own result and returns an index to it.
using ReduceToIndex = std::function<std::size_t(const timeline::Timeline&)>;
Run<std::size_t> ReadIndexed(const Request& request, const catalog::Catalog& catalog, Progress& progress,
                             const ReduceToIndex& reduce);

// Calls `reduce(timeline)` for each trace, on several threads at once. Its result must own its data, and hold no views
// into the timeline. A trace's identity is decided only after all traces are read, and a trace that turns out to belong
// to another run is dropped. Throws InputError or Cancelled.
template <typename Function>
auto ReadRun(const Request& request, const catalog::Catalog& catalog, Progress& progress, Function reduce) {
  using Result = std::invoke_result_t<Function, const timeline::Timeline&>;
  std::mutex mutex;
  std::deque<Result> results;
  Run<std::size_t> indexed = ReadIndexed(request, catalog, progress, [&](const timeline::Timeline& timeline) {
    Result result = reduce(timeline);
    const std::lock_guard lock(mutex);
    results.push_back(std::move(result));
    return results.size() - 1;
  });
  Run<Result> run{std::move(static_cast<RunFacts&>(indexed))};
  for (auto& [identity, index] : indexed.traces)
    run.traces.emplace_back(std::move(identity), std::move(results[index]));
  return run;
}

}  // namespace stepscope::runs
