#pragma once

#include <filesystem>
#include <optional>

#include "base/core/units.h"
#include "serving/bench/bench_result.h"

// unprofiled.json: how fast the captured load ran without the profiler. `triage` reads it beside the traces.
namespace stepscope::profile {

// One request at a time.
struct UnprofiledStages {
  int input_tokens = 0, output_tokens = 0;
  std::optional<Nanos> prefill;  // To the first token.
  std::optional<Nanos> decode_step;
  std::optional<int> decode_context;      // The request's length when the capture of decode begins.
  std::optional<double> tokens_per_step;  // Of a request, under speculation.
};

void WriteUnprofiled(const std::filesystem::path& folder, const UnprofiledStages& stages);
void WriteUnprofiled(const std::filesystem::path& folder, const bench::BenchRun& run);
// For a run that was made under the profiler. Its times do not count, but its mean lengths still weigh the stages.
void WriteLengths(const std::filesystem::path& folder, const bench::BenchRun& run);

}  // namespace stepscope::profile
