#include "trace/runs/read_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "base/core/parallel.h"
#include "base/core/progress.h"
#include "base/core/text.h"
#include "trace/formats/formats.h"
#include "trace/runs/discover.h"
#include "trace/runs/references.h"
#include "trace/runs/settle.h"
#include "trace/runs/sweep.h"
#include "trace/timeline/build.h"

namespace stepscope::runs {
namespace {

// Inflating is serial within a file, and keeps no more than about this many threads busy.
constexpr int kThreadsPerFile = 4;
// Each file in hand costs its memory.
constexpr int kMostFilesAtOnce = 8;

const engines::Engine* ForcedEngine(const std::string& framework) {
  if (framework.empty() || framework == "auto") return nullptr;
  if (const engines::Engine* engine = engines::FindTracedEngine(framework)) return engine;
  throw InputError(
      fmt::format("--framework {} is not known. Use auto, {}.", framework, Join(engines::TracedEngineIds(), ", ")));
}

std::vector<TraceFile> ReferenceFiles(const Request& request, const std::vector<TraceFile>& files, Archives& archives,
                                      Warnings& warnings) {
  std::vector<TraceFile> references = DiscoverAll(request.mapping_paths, archives, warnings);
  for (const std::string& folder : CaptureFoldersBeside(files)) {
    try {
      for (TraceFile& file : DiscoverAll({folder}, archives, warnings)) {
        const auto same = [&](const TraceFile& other) { return std::filesystem::equivalent(other.path, file.path); };
        file.argument = -1;
        if (std::none_of(references.begin(), references.end(), same)) references.push_back(std::move(file));
      }
    } catch (const std::runtime_error&) {
      continue;  // Nobody asked for this folder, so it may well be empty.
    }
  }
  return references;
}

timeline::Hints WithNotes(timeline::Hints hints, const model::Metadata& metadata) {
  if (const engines::Engine* engine = engines::FindTracedEngine(metadata.engine)) {
    hints.engine = engine;
    hints.engine_evidence = metadata.engine_evidence.empty() ? "the export's note" : metadata.engine_evidence;
  }
  if (const auto stage = engines::ParseStage(metadata.stage)) hints.stage = stage;
  return hints;
}

using Reduce = std::function<std::size_t(const timeline::Timeline&)>;

class RunReader {
 public:
  RunReader(const Request& request, const catalog::Catalog& catalog, const Reduce& reduce, Progress& progress)
      : request_(request),
        progress_(progress),
        catalog_(catalog),
        reduce_(reduce),
        forced_engine_(ForcedEngine(request.framework)) {}

  // What was unpacked is known to the user by its archive's name.
  Run<std::size_t> Read() {
    try {
      ReadAndSettle();
    } catch (const InputError& error) {
      throw InputError(archives_.Named(error.what()));
    }
    for (auto& [identity, number] : run_.traces) identity.path = archives_.Named(identity.path);
    if (run_.model_config) run_.model_config->path = archives_.Named(run_.model_config->path);
    for (Warning& warning : run_.warnings) warning.message = archives_.Named(warning.message);
    for (const std::string& file : std::exchange(run_.other_runs, {})) run_.other_runs.insert(archives_.Named(file));
    return std::move(run_);
  }

 private:
  void ReadAndSettle() {
    if (request_.paths.empty())
      throw InputError("no trace was given. Pass a file or a folder, or - for standard input.");
    files_ = Discover(request_.paths, request_.only, archives_, run_);
    for (const TraceFile& file : files_) {
      const std::filesystem::path path = FindBeside(file.path, kServerArgumentsFile);
      if (!path.empty() && !arguments_.contains(path)) arguments_[path] = ReadServerArguments(path, run_.warnings);
      total_bytes_ += file.bytes;
    }
    if (arguments_.size() == 1) run_.server_arguments = arguments_.begin()->second;
    ReadUnprofiledBeside();
    if (request_.finds_model_config) FindModelConfig();
    ReadAll();

    std::vector<Reduced> traces;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      Outcome& outcome = outcomes_[i];
      if (!outcome.refusal.empty()) run_.warnings.push_back(Damage("unreadable_file", outcome.refusal));
      std::move(outcome.traces.begin(), outcome.traces.end(), std::back_inserter(traces));
    }
    if (traces.empty()) {
      const auto refused = std::ranges::find_if(outcomes_, [](const Outcome& each) { return !each.refusal.empty(); });
      throw InputError(refused != outcomes_.end()
                           ? refused->refusal
                           : files_.front().path.string() +
                                 " is only a part of a capture. Pass the file with its kernels, or their folder.");
    }
    Settle(std::move(traces), run_);
    if (request_.strict) RefuseDamage(run_.warnings);
  }

  struct Outcome {
    std::vector<Reduced> traces;
    std::string refusal;  // Of a file that was found in a folder: the others are still worth reading.
  };

  void FindModelConfig() {
    const std::string& model = run_.server_arguments.model;
    std::vector<std::string> names = {FindBeside(files_.front().path, llm::kConfigFile), model};
    if (!model.empty()) names.insert(names.begin() + 1, arguments_.begin()->first.parent_path() / model);
    for (const std::string& name : names) {
      try {
        if (!run_.model_config) run_.model_config = llm::FindConfig(name, run_.server_arguments.Setting("revision"));
      } catch (const InputError& error) {
        run_.warnings.push_back({"unreadable_config", error.what()});
      }
    }
  }

  // Only where all traces are of one capture, or of one sweep.
  void ReadUnprofiledBeside() {
    std::set<std::filesystem::path> paths;
    for (const TraceFile& file : files_) paths.insert(FindBeside(file.path, kUnprofiledFile));
    const auto of_the_sweep = [&](const std::filesystem::path& path) {
      return !LoadOf(path).empty() && path.parent_path().parent_path() == paths.begin()->parent_path().parent_path();
    };
    if (paths.contains("") || (paths.size() > 1 && !std::ranges::all_of(paths, of_the_sweep))) return;
    for (const std::filesystem::path& path : paths) {
      try {
        std::ranges::copy(ReadUnprofiled(path), std::back_inserter(run_.unprofiled));
      } catch (const InputError&) {
        run_.warnings.push_back(
            Damage("unreadable_file", path.string() + " holds no unprofiled result, and was ignored."));
      }
    }
  }

  void ReadAll() {
    const int threads = request_.threads > 0 ? request_.threads : UsableThreads();
    const int at_once =
        std::min({static_cast<int>(files_.size()), threads, std::clamp(threads / 2, 2, kMostFilesAtOnce)});
    model::ReadOptions options{.threads = std::min(threads, kThreadsPerFile)};
    if (request_.max_memory_gb > 0)
      options.limits.memory_bytes = static_cast<std::int64_t>(request_.max_memory_gb * 1e9);
    const std::vector<TraceFile> reference_files = ReferenceFiles(request_, files_, archives_, run_.warnings);
    ReferenceStore references(reference_files, catalog_, options);

    ProgressTask bar(progress_, "Reading");
    std::atomic<std::int64_t> done = 0;
    options.threads = std::clamp(threads / at_once, 1, kThreadsPerFile);
    options.progress = [&](std::int64_t bytes) {
      progress_.ThrowIfCancelled();
      const std::int64_t so_far = done += bytes;
      bar.Update(total_bytes_ > 0 ? Share(so_far, total_bytes_) : -1, FormatBytes(so_far));
    };
    outcomes_.resize(files_.size());
    ForEachInParallel(at_once, files_.size(),
                      [&](std::size_t i) { ReadOne(files_[i], options, references, outcomes_[i]); });
    run_.warnings.insert(run_.warnings.end(), references.warnings().begin(), references.warnings().end());
  }

  void ReadOne(const TraceFile& file, const model::ReadOptions& options, ReferenceStore& store,
               Outcome& outcome) const {
    const auto references = store.For(file.name);
    std::vector<model::Trace> traces;
    try {
      traces = formats::ReadTraces(file.path, options);
    } catch (const InputError& error) {
      if (file.named) throw;
      outcome.refusal = error.what();
    }
    timeline::Hints hints{forced_engine_, file.name.engine, "the file's name", file.name.stage};
    const auto arguments = arguments_.find(FindBeside(file.path, kServerArgumentsFile));
    if (arguments != arguments_.end() && arguments->second.engine != nullptr) {
      hints.engine = arguments->second.engine;
      hints.engine_evidence = "server_args.json";
    }
    for (const timeline::Reference& reference : *references) hints.references.push_back(&reference);
    for (const model::Trace& trace : traces) {
      const timeline::Timeline timeline =
          timeline::BuildTimeline(trace, catalog_, WithNotes(hints, trace.metadata), options.threads);
      outcome.traces.push_back(DescribeTrace(file, timeline, catalog_));
      outcome.traces.back().result = reduce_(timeline);
    }
  }

  const Request& request_;
  Progress& progress_;
  const catalog::Catalog& catalog_;
  const Reduce& reduce_;
  const engines::Engine* forced_engine_;
  Archives archives_{progress_, {}};
  std::vector<TraceFile> files_;
  std::int64_t total_bytes_ = 0;
  std::map<std::filesystem::path, ServerArguments> arguments_;
  std::vector<Outcome> outcomes_;
  Run<std::size_t> run_;
};

}  // namespace

void RefuseDamage(const Warnings& warnings) {
  const auto damage = std::ranges::find_if(warnings, &Warning::is_damage);
  if (damage != warnings.end()) throw InputError(damage->message + " Without --strict, the rest is reported.");
}

Run<std::size_t> ReadNumbered(const Request& request, const catalog::Catalog& catalog, Progress& progress,
                              const Reduce& reduce) {
  return RunReader(request, catalog, reduce, progress).Read();
}

}  // namespace stepscope::runs
