#include "serving/capture/unprofiled.h"

#include "base/core/files.h"
#include "base/core/json.h"
#include "serving/bench/bench_formats.h"
#include "serving/capture/folders.h"

namespace stepscope::capture {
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
                       {"decode_context", OrNull(stages.decode_context)}});
}

void WriteUnprofiled(const std::filesystem::path& folder, const bench::BenchRun& run) {
  WriteResult(folder, ToJson(bench::BenchResult{{run}}));
}

}  // namespace stepscope::capture
