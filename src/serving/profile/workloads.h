#pragma once

#include <filesystem>

#include "serving/bench/benchmark.h"
#include "serving/profile/recorder.h"

namespace stepscope::profile {

// Warms the server up with the chosen workload and records it into `folder`, or into folders inside it.
// `benchmark` is needed, started, for Workload::kBench only.
void RecordWorkload(const server::Server& server, const ProfileOptions& options, ProfilerOptions profiler,
                    const std::filesystem::path& folder, bench::Benchmark* benchmark, Recorder& recorder,
                    Journal& journal);

}  // namespace stepscope::profile
