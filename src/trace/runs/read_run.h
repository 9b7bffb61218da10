#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "knowledge/engines/file_name.h"
#include "trace/runs/run.h"
#include "trace/runs/server_arguments.h"
#include "trace/timeline/timeline.h"

// From the paths that a user gives to a result for each rank. Files are read in parallel, and each trace is freed as
// soon as it has been reduced, so that many ranks need little more memory than a few.
namespace stepscope::runs {

struct Request {
  std::vector<std::string> paths;
  std::vector<std::string> mapping_paths;
  std::string framework;     // An engine's id; empty or "auto" to recognise it.
  bool strict = false;       // Damage is an error.
  int threads = 0;           // 0: all that the process may use.
  double max_memory_gb = 0;  // For each file; 0 is the reader's default.
};

using Reduce = std::function<std::shared_ptr<void>(const timeline::Timeline&)>;
Run<std::shared_ptr<void>> ReadRunErased(const Request& request, const catalog::Catalog& catalog, const Reduce& reduce);

// `reduce(timeline)` is called for each trace, on several threads at once, and must return data of its own: no views
// into the timeline. A trace's identity is settled only when all are read, and one that proves to be of another run is
// dropped. Throws InputError.
template <typename Function>
auto ReadRun(const Request& request, const catalog::Catalog& catalog, Function reduce) {
  using Result = decltype(reduce(std::declval<const timeline::Timeline&>()));
  auto erased = ReadRunErased(request, catalog, [&](const timeline::Timeline& timeline) -> std::shared_ptr<void> {
    return std::make_shared<Result>(reduce(timeline));
  });
  Run<Result> run{std::move(static_cast<RunFacts&>(erased))};
  for (auto& [identity, result] : erased.traces) {
    run.traces.emplace_back(std::move(identity), std::move(*static_cast<Result*>(result.get())));
  }
  return run;
}

}  // namespace stepscope::runs
