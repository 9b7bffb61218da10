#include "trace/synth/synth.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/io/gzip.h"
#include "trace/synth/dialect.h"
#include "trace/synth/kineto.h"
#include "trace/synth/simulate.h"
#include "trace/synth/steps.h"

namespace stepscope::synth {
namespace {

std::string CaptureFileName(const Options& options, int rank, const Capture& capture) {
  if (options.engine == Engine::kVllm) {
    return fmt::format("graph_capture_rank_{}.{}.pt.trace.json.gz", rank, 1'774'999'000'000'000'000 + capture.step);
  }
  return fmt::format("bs_{}{}_rank{}.json.gz", capture.size, capture.mode == "DECODE" ? "" : "_verify", rank);
}

void WriteTrace(const std::filesystem::path& path, std::string_view json) {
  if (path.extension() != ".gz") return WriteFileAtomically(path, json);
  io::GzipWriter file(path);
  file.Write(json);
  file.Commit();
}

// Throws if any of the files exists, and otherwise creates their folders.
void PrepareNewFiles(const std::vector<std::filesystem::path>& paths) {
  std::error_code error;
  for (const auto& path : paths) {
    if (std::filesystem::exists(std::filesystem::symlink_status(path, error))) {
      throw InputError(fmt::format("{} already exists; choose another folder, or remove it first", path.string()));
    }
  }
  for (const auto& path : paths) {
    std::filesystem::create_directories(path.parent_path(), error);
    if (error) {
      throw InputError(
          fmt::format("cannot make the folder {}: {}; choose another", path.parent_path().string(), error.message()));
    }
  }
}

}  // namespace

void Validate(const Options& options) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  require(std::min({options.tensor, options.data, options.pipeline, options.expert}) >= 1,
          "each kind of parallelism needs a size of at least 1");
  require(options.tensor * options.data % options.expert == 0, "the expert size must divide tensor times data size");
  require(static_cast<int>(options.layers.size()) >= options.pipeline, "each pipeline stage needs at least one layer");
  require(options.engine != Engine::kFlashrec || options.ranks() == 1, "FlashRec runs on one GPU; ask for one rank");
  for (const Step& step : options.steps) {
    require(step.batch >= 1 && TokensOf(options, step) >= step.batch, "a step needs a request, and a token for each");
  }
}

void WriteRun(const Options& options, const std::filesystem::path& folder, std::string_view server_log) {
  Validate(options);
  const std::filesystem::path capture_folder = folder / "capture_traces";
  const std::filesystem::path index = capture_folder / "execution_details.json", args = folder / "server_args.json";
  std::vector<std::pair<int, Capture>> captures;
  for (int stage = 0; options.capture_traces && stage < options.pipeline; ++stage) {
    for (const Capture& capture : CapturesOf(options)) captures.emplace_back(stage * options.tensor, capture);
  }

  std::vector<std::filesystem::path> paths;
  if (options.server_args) paths.push_back(args);
  const std::filesystem::path config = folder / kModelName / "config.json";
  if (options.model_config) paths.push_back(config);
  if (!captures.empty()) paths.push_back(index);
  for (int rank = 0; rank < options.ranks(); ++rank) paths.push_back(folder / TraceFileName(options, rank));
  for (const auto& [rank, capture] : captures)
    paths.push_back(capture_folder / CaptureFileName(options, rank, capture));
  if (!server_log.empty()) paths.push_back(folder / kServerLogFile);
  PrepareNewFiles(paths);

  const auto timings = TimeCollectives(options);
  for (int rank = 0; rank < options.ranks(); ++rank)
    WriteTrace(folder / TraceFileName(options, rank), KinetoJson(options, rank, Record(options, rank, timings[rank])));
  std::vector<std::string> entries;
  for (const auto& [rank, capture] : captures) {
    const std::string name = CaptureFileName(options, rank, capture);
    WriteTrace(capture_folder / name,
               KinetoJson(options, rank, RecordCapture(options, BuildCapture(options, rank, capture))));
    entries.push_back(fmt::format(R"(  {{"file": "{}", "batch_size": {}, "mode": "FULL"}})", name, capture.size));
  }
  if (!entries.empty()) WriteFileAtomically(index, "[\n" + Join(entries, ",\n") + "\n]\n");
  if (options.model_config) WriteFileAtomically(config, ModelConfig(options));
  if (options.server_args) WriteFileAtomically(args, ServerArgs(options));
  if (!server_log.empty()) WriteFileAtomically(folder / kServerLogFile, server_log);
}

}  // namespace stepscope::synth
