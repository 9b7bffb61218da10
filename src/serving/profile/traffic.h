#pragma once

#include <filesystem>

#include "serving/bench/benchmark.h"
#include "serving/profile/recorder.h"

namespace stepscope::profile {

// Warms the server up with the chosen traffic, and records that traffic into `folder` or its subfolders. `benchmark` is
// used only for TrafficKind::kBench, and must have been started.
void RecordTraffic(Recorder& recorder, ProfilerOptions profiler, const std::filesystem::path& folder,
                   bench::Benchmark* benchmark);

}  // namespace stepscope::profile
