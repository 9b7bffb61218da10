// Generates torch-profiler traces of a simulated inference server. options.h lists the choices. The same options give
// the same bytes on any machine. Each trace has "stepscope_synthetic": 1.
#pragma once

#include <filesystem>
#include <string_view>

#include "trace/synth/options.h"

namespace stepscope::synth {

inline constexpr std::string_view kServerLogFile = "server.log";

// Throws InputError for options that make no sense.
void Validate(const Options& options);

// Validates the options, and writes a run's folder one rank at a time. If any file exists, it throws before writing
// anything. Graph capture traces go in capture_traces/, for the first rank of each pipeline stage. They have launches
// with their operators and stacks, but no kernels. A `server_log` that is not empty is written to kServerLogFile.
void WriteRun(const Options& options, const std::filesystem::path& folder, std::string_view server_log = {});

}  // namespace stepscope::synth
