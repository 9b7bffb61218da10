#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "catalog/catalog.h"
#include "inputs/file_name.h"
#include "inputs/server_arguments.h"
#include "timeline/timeline.h"

// From the paths that a user gives to a result for each rank. Files are read in parallel, and each trace is freed as
// soon as it has been reduced, so that many ranks need little more memory than a few.
namespace stepscope::inputs {

struct Request {
  std::vector<std::string> paths;
  std::vector<std::string> mapping_paths;
  std::string framework;     // An engine's id; empty or "auto" to recognise it.
  bool strict = false;       // Damage is an error.
  int threads = 0;           // 0: all that the process may use.
  double max_memory_gb = 0;  // For each file; 0 is the reader's default.
};

// Which trace a result is of.
struct Identity {
  std::string path;
  int rank = 0;
  bool rank_known = false;
  Coordinates coordinates;
  // Traces with the same number were recorded together, each by another rank. Only they may be compared.
  int recording = 0;
  std::optional<int> world_size;
  std::string engine;  // Its id, or empty.
  std::string device;  // Its name, or empty.
  bool partial = false;
  bool synthetic = false;
};

template <typename Result>
struct Run {
  // By rank, and for one rank in the order of recording.
  std::vector<std::pair<Identity, Result>> traces;
  ServerArguments server_arguments;
  std::vector<int> missing_ranks;
  Warnings warnings;
  std::vector<std::string> files;  // All that were read, mapping traces too.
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
  Run<Result> run{{},
                  std::move(erased.server_arguments),
                  std::move(erased.missing_ranks),
                  std::move(erased.warnings),
                  std::move(erased.files)};
  for (auto& [identity, result] : erased.traces) {
    run.traces.emplace_back(std::move(identity), std::move(*static_cast<Result*>(result.get())));
  }
  return run;
}

}  // namespace stepscope::inputs
