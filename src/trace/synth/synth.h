// Generates torch-profiler traces of a simulated inference server, together with the right answers for tests. options.h
// lists the choices. The same options give the same bytes on any machine. Each trace has "stepscope_synthetic": 1.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "trace/synth/options.h"

namespace stepscope::synth {

// These figures cover the kernels and copies that are in the file, on the rank's own clock.
struct GpuTruth {
  std::int64_t events = 0;
  Nanos total_ns = 0;  // Their sum.
  Nanos busy_ns = 0;   // Their union.
  Nanos span_ns = 0;   // First start to last end.
  Nanos end_ns = 0;    // From the start of the recording.
};

struct StepTruth {
  Stage stage = Stage::kDecode;
  int batch = 0;
  int tokens = 0;
  GpuTruth gpu;      // From input preparation to sampling.
  GpuTruth forward;  // Only the model's forwards.
};

struct Truth {
  GpuTruth gpu;
  std::vector<StepTruth> steps;
  std::int64_t missing_events = 0;
  std::int64_t collectives = 0;
  Nanos transfer_ns = 0;  // The time in collectives after the group's last rank arrived.
  Nanos wait_ns = 0;      // The time in collectives before that.
};

struct TraceText {
  std::string file_name;  // The engine would give it this name. It may end in .gz, but `json` is never compressed.
  std::string json;
};

struct RankTrace {
  int rank = 0;
  std::string file_name;
  std::string json;
  Truth truth;
};

// All three functions throw InputError for options that make no sense.
std::vector<RankTrace> Generate(const Options& options);

// Returns a trace of the capture of each graph that the steps replay. Such a trace has launches with their operators
// and stacks, but no kernels.
std::vector<TraceText> GenerateCaptures(const Options& options, int rank = 0);

// Writes a run's folder one rank at a time, and leaves each `json` empty. If any file exists, it throws before writing
// anything. Graph capture traces go in capture_traces/, for the first rank of each pipeline stage.
std::vector<RankTrace> WriteRun(const Options& options, const std::filesystem::path& folder);

}  // namespace stepscope::synth
