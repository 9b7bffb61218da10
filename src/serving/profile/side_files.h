#pragma once

#include <filesystem>
#include <optional>

#include "base/core/units.h"
#include "serving/bench/bench_result.h"
#include "serving/profile/client_log.h"
#include "serving/profile/folders.h"
#include "serving/server/server.h"

// Writes the files that `triage` reads beside the traces.
namespace stepscope::profile {

// Writes server_args.json and, if the model is on this machine, a copy of its config.
void StoreServerFacts(const server::Server& server, const std::filesystem::path& folder, const PathMap& paths,
                      ClientLog& log);

// These are measured with one request at a time.
struct UnprofiledStages {
  int input_tokens = 0, output_tokens = 0;
  std::optional<Nanos> prefill;  // The time to the first token.
  std::optional<Nanos> decode_step;
  std::optional<int> decode_context;      // The request's length when the recording of decode begins.
  std::optional<double> tokens_per_step;  // For one request, with speculative decoding.
};

// These write unprofiled.json, which says how fast the recorded load ran without the profiler.
void WriteUnprofiled(const std::filesystem::path& folder, const UnprofiledStages& stages);
void WriteUnprofiled(const std::filesystem::path& folder, const bench::BenchRun& run);
// Writes only the mean lengths of a run that was made under the profiler. Its times are distorted, but its lengths
// still weigh the stages.
void WriteLengths(const std::filesystem::path& folder, const bench::BenchRun& run);

}  // namespace stepscope::profile
