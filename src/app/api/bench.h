#pragma once

#include <optional>

#include "base/core/error.h"
#include "base/core/progress.h"
#include "serving/profile/profile.h"

namespace stepscope::api {

struct BenchRequest {
  server::Connection connection;
  bench::BenchOptions options;
  // If set, traces of the load are captured too. Its own connection and benchmark options are ignored.
  std::optional<profile::ProfileOptions> profile;
};

struct BenchOutcome {
  bench::BenchResult result;
  std::optional<profile::Profile> profile;
  // Set if the benchmark was cancelled, the server failed, most requests of a run failed, the capture is incomplete, or
  // a load is below --min-attainment. `result` still has the runs that were made.
  std::optional<Error> error;
};

// Runs what `bench` reports. Throws Error if the workload is unusable, the server is not ready, or profiling fails.
BenchOutcome Bench(const BenchRequest& request, Progress& progress);

}  // namespace stepscope::api
