// Makes torch-profiler traces of an imagined inference server, with the right answers. options.h says what can be
// chosen. The same options give the same bytes everywhere. Each trace holds "stepscope_synthetic": 1.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "trace/synth/options.h"

namespace stepscope::synth {

// Over the kernels and copies that are in the file, on the rank's own clock.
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
  Nanos transfer_ns = 0;  // In collectives, after the last rank of the group arrived.
  Nanos wait_ns = 0;      // In collectives, before that.
};

struct TraceText {
  std::string file_name;  // As the engine would name it. It may end in .gz, but `json` is always plain.
  std::string json;
};

struct RankTrace {
  int rank = 0;
  std::string file_name;
  std::string json;
  Truth truth;
};

// All three throw InputError for options that make no sense.
std::vector<RankTrace> Generate(const Options& options);

// The recording of graph capture, one for each graph that the steps replay: launches with operators and stacks, no
// kernels.
std::vector<TraceText> GenerateCaptures(const Options& options, int rank = 0);

// Writes a run's folder, one rank at a time, and leaves each `json` empty. Refuses, before it writes anything, to
// replace a file. Capture traces go in capture_traces/, for the first rank of each pipeline stage.
std::vector<RankTrace> WriteRun(const Options& options, const std::filesystem::path& folder);

}  // namespace stepscope::synth
