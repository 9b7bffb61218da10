#pragma once

#include <filesystem>

#include "serving/bench/benchmark.h"
#include "serving/profile/recorder.h"

namespace stepscope::profile {

// Warms the server up with the chosen traffic, and records that traffic into `folder` or its subfolders. `benchmark` is
// used only for TrafficKind::kBench, and must have been started.
void RecordTraffic(const server::Server& server, const ProfileOptions& options, ProfilerOptions profiler,
                   const std::filesystem::path& folder, bench::Benchmark* benchmark, Recorder& recorder,
                   ClientLog& log);

}  // namespace stepscope::profile
