#include "serving/profile/unprofiled.h"

#include <algorithm>
#include <cmath>

#include "base/core/files.h"
#include "base/core/json.h"
#include "serving/bench/bench_formats.h"
#include "serving/profile/folders.h"

namespace stepscope::profile {
namespace {

void WriteResult(const std::filesystem::path& folder, const Json& json) {
  MakeFolders(folder);
  WriteFileAtomically(folder / "unprofiled.json", DumpJson(json) + '\n');
}

}  // namespace

void WriteUnprofiled(const std::filesystem::path& folder, const UnprofiledStages& stages) {
  WriteResult(folder, {{"schema", "stepscope.unprofiled/1"},
                       {"input_tokens", stages.input_tokens},
                       {"output_tokens", stages.output_tokens},
                       {"prefill_ns", OrNull(stages.prefill)},
                       {"decode_step_ns", OrNull(stages.decode_step)},
                       {"decode_context", OrNull(stages.decode_context)},
                       {"tokens_per_step", OrNull(stages.tokens_per_step)}});
}

void WriteUnprofiled(const std::filesystem::path& folder, const bench::BenchRun& run) {
  WriteResult(folder, ToJson(bench::BenchResult{{run}}));
}

void WriteLengths(const std::filesystem::path& folder, const bench::BenchRun& run) {
  const Json result = ToJson(run);
  const double requests = NumberAt(result, "completed").value_or(0);
  const auto mean = [&](const char* total) {
    return static_cast<int>(std::lround(NumberAt(result, total).value_or(0) / std::max(requests, 1.0)));
  };
  const UnprofiledStages lengths{.input_tokens = mean("total_input_tokens"),
                                 .output_tokens = mean("total_output_tokens"),
                                 .tokens_per_step = NumberAt(result, "accept_length")};
  if (lengths.input_tokens > 0 && lengths.output_tokens > 0) WriteUnprofiled(folder, lengths);
}

}  // namespace stepscope::profile
