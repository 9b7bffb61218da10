#pragma once

#include <filesystem>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// Where --save-result puts a run. Makes the folder. Throws EnvironmentError.
std::filesystem::path SavedResultPath(const SavedResult& saved, const BenchRun& run);

// Our fields, and those that vLLM's client names otherwise under its names too.
void SaveAsVllm(const std::filesystem::path& file, const SavedResult& saved, const BenchRun& run, bool append);

}  // namespace stepscope::bench
