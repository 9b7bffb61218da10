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

GpuTruth Measure(std::vector<Interval> times) {
  if (times.empty()) return {};
  std::sort(times.begin(), times.end(), [](Interval a, Interval b) { return a.start < b.start; });
  GpuTruth truth{.events = static_cast<std::int64_t>(times.size())};
  Nanos covered = times.front().start;
  for (const Interval time : times) {
    truth.total_ns += time.end - time.start;
    truth.busy_ns += std::max<Nanos>(0, time.end - std::max(time.start, covered));
    covered = std::max(covered, time.end);
  }
  truth.end_ns = covered;
  truth.span_ns = covered - times.front().start;
  return truth;
}

Truth TruthOf(const Options& options, const Timeline& timeline) {
  Truth truth;
  std::vector<Interval> all;
  std::vector<std::vector<Interval>> steps(options.steps.size()), forwards(options.steps.size());
  for (const DeviceEvent& event : timeline.events) {
    truth.missing_events += event.missing;
    if (event.missing) continue;
    all.push_back(event.time);
    steps[event.step].push_back(event.time);
    if (event.in_forward) forwards[event.step].push_back(event.time);
    if (!event.kernel.collective) continue;
    ++truth.collectives;
    truth.wait_ns += event.wait;
    truth.transfer_ns += event.time.end - event.time.start - event.wait;
  }
  truth.gpu = Measure(std::move(all));
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = options.steps[i];
    truth.steps.push_back({step.stage, step.batch, TokensOf(options, step), Measure(steps[i]), Measure(forwards[i])});
  }
  return truth;
}

RankTrace GenerateRank(const Options& options, int rank, const std::vector<CollectiveTiming>& timings) {
  const Timeline timeline = Record(options, rank, timings);
  return {rank, TraceFileName(options, rank), KinetoJson(options, rank, timeline), TruthOf(options, timeline)};
}

std::string CaptureFileName(const Options& options, int rank, const Capture& capture) {
  if (options.engine == Engine::kVllm) {
    return fmt::format("graph_capture_rank_{}.{}.pt.trace.json.gz", rank, 1'774'999'000'000'000'000 + capture.step);
  }
  return fmt::format("bs_{}{}_rank{}.json.gz", capture.size, capture.mode == "DECODE" ? "" : "_verify", rank);
}

std::string CaptureJson(const Options& options, int rank, const Capture& capture) {
  return KinetoJson(options, rank, RecordCapture(options, BuildCapture(options, rank, capture)));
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

std::vector<RankTrace> Generate(const Options& options) {
  Validate(options);
  const auto timings = TimeCollectives(options);
  std::vector<RankTrace> traces;
  traces.reserve(options.ranks());
  for (int rank = 0; rank < options.ranks(); ++rank) traces.push_back(GenerateRank(options, rank, timings[rank]));
  return traces;
}

std::vector<TraceText> GenerateCaptures(const Options& options, int rank) {
  Validate(options);
  if (rank < 0 || rank >= options.ranks()) throw InputError(fmt::format("the run has no rank {}", rank));
  std::vector<TraceText> traces;
  for (const Capture& capture : CapturesOf(options)) {
    traces.push_back({CaptureFileName(options, rank, capture), CaptureJson(options, rank, capture)});
  }
  return traces;
}

std::vector<RankTrace> WriteRun(const Options& options, const std::filesystem::path& folder) {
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
  PrepareNewFiles(paths);

  const auto timings = TimeCollectives(options);
  std::vector<RankTrace> traces;
  for (int rank = 0; rank < options.ranks(); ++rank) {
    RankTrace& trace = traces.emplace_back(GenerateRank(options, rank, timings[rank]));
    WriteTrace(folder / trace.file_name, trace.json);
    std::string().swap(trace.json);
  }
  std::vector<std::string> entries;
  for (const auto& [rank, capture] : captures) {
    const std::string name = CaptureFileName(options, rank, capture);
    WriteTrace(capture_folder / name, CaptureJson(options, rank, capture));
    entries.push_back(fmt::format(R"(  {{"file": "{}", "batch_size": {}, "mode": "FULL"}})", name, capture.size));
  }
  if (!entries.empty()) WriteFileAtomically(index, "[\n" + Join(entries, ",\n") + "\n]\n");
  if (options.model_config) WriteFileAtomically(config, ModelConfig(options));
  if (options.server_args) WriteFileAtomically(args, ServerArgs(options));
  return traces;
}

}  // namespace stepscope::synth
