#include "trace/runs/read_run.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/core/progress.h"
#include "base/core/text.h"
#include "trace/kineto/reader.h"
#include "trace/runs/discover.h"
#include "trace/runs/references.h"
#include "trace/runs/settle.h"

namespace stepscope::runs {
namespace {

// Inflating is serial within a file, and keeps no more than about this many threads busy.
constexpr int kThreadsPerFile = 4;
// Each file in hand costs its memory.
constexpr int kMostFilesAtOnce = 8;

int UsableThreads() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

const engines::Engine* ForcedEngine(const std::string& framework) {
  if (framework.empty() || framework == "auto") return nullptr;
  if (const engines::Engine* engine = engines::FindTracedEngine(framework)) return engine;
  throw InputError(
      fmt::format("--framework {} is not known. Use auto, {}.", framework, Join(engines::TracedEngineIds(), ", ")));
}

std::vector<TraceFile> ReferenceFiles(const Request& request, const std::vector<TraceFile>& files) {
  std::vector<TraceFile> references = DiscoverAll(request.mapping_paths);
  for (const std::string& folder : CaptureFoldersBeside(files)) {
    try {
      for (TraceFile& file : DiscoverAll({folder})) {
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

bool IsDamage(const Warning& warning) {
  constexpr std::string_view kCodes[] = {"truncated",    "repaired",        "skipped_events",    "bad_timestamps",
                                         "bad_checksum", "unreadable_file", "gpu_events_missing"};
  return std::find(std::begin(kCodes), std::end(kCodes), warning.code) != std::end(kCodes);
}

timeline::Hints WithNotes(timeline::Hints hints, const model::Metadata& metadata) {
  if (const engines::Engine* engine = engines::FindTracedEngine(metadata.engine)) {
    hints.engine = engine;
    hints.engine_evidence = "the export's note";
  }
  if (const auto stage = engines::ParseStage(metadata.stage)) hints.stage = stage;
  return hints;
}

class RunReader {
 public:
  RunReader(const Request& request, const catalog::Catalog& catalog, const Reduce& reduce, Progress& progress)
      : request_(request),
        progress_(progress),
        catalog_(catalog),
        reduce_(reduce),
        forced_engine_(ForcedEngine(request.framework)) {}

  Run<std::shared_ptr<void>> Read() {
    if (request_.paths.empty())
      throw InputError("no trace was given. Pass a file or a folder, or - for standard input.");
    files_ = Discover(request_.paths, run_.warnings);
    for (const TraceFile& file : files_) {
      const std::filesystem::path path = FindBeside(file.path, "server_args.json");
      if (!path.empty() && !arguments_.contains(path)) arguments_[path] = ReadServerArguments(path, run_.warnings);
      total_bytes_ += file.bytes;
    }
    if (arguments_.size() == 1) run_.server_arguments = arguments_.begin()->second;
    ReadAll();

    std::vector<Reduced> traces;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      Outcome& outcome = outcomes_[i];
      if (outcome.failure) std::rethrow_exception(outcome.failure);
      if (!outcome.refusal.empty()) run_.warnings.push_back({"unreadable_file", outcome.refusal});
      std::move(outcome.traces.begin(), outcome.traces.end(), std::back_inserter(traces));
    }
    if (traces.empty()) throw InputError(outcomes_.front().refusal);
    Settle(std::move(traces), run_);
    const auto damage = std::find_if(run_.warnings.begin(), run_.warnings.end(), IsDamage);
    if (request_.strict && damage != run_.warnings.end()) {
      throw InputError(damage->message + " Without --strict, the rest is reported.");
    }
    return std::move(run_);
  }

 private:
  struct Outcome {
    std::vector<Reduced> traces;
    std::string refusal;  // Of a file that was found in a folder: the others are still worth reading.
    std::exception_ptr failure;
  };

  void ReadAll() {
    const int threads = request_.threads > 0 ? request_.threads : UsableThreads();
    const int at_once =
        std::min({static_cast<int>(files_.size()), threads, std::clamp(threads / 2, 2, kMostFilesAtOnce)});
    kineto::ReadOptions options{.threads = std::min(threads, kThreadsPerFile)};
    if (request_.max_memory_gb > 0)
      options.limits.memory_bytes = static_cast<std::int64_t>(request_.max_memory_gb * 1e9);
    const std::vector<TraceFile> reference_files = ReferenceFiles(request_, files_);
    for (const TraceFile& file : reference_files) run_.files.push_back(file.path);
    for (const TraceFile& file : files_) run_.files.push_back(file.path);
    ReferenceStore references(reference_files, catalog_, options);

    ProgressTask bar(progress_, "Reading");
    std::atomic<std::int64_t> done = 0;
    options.threads = std::clamp(threads / at_once, 1, kThreadsPerFile);
    options.progress = [&](std::int64_t bytes) {
      const std::int64_t so_far = done += bytes;
      bar.Update(total_bytes_ > 0 ? Share(so_far, total_bytes_) : -1, FormatBytes(so_far));
    };
    outcomes_.resize(files_.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t i; (i = next++) < files_.size();) {
        try {
          ReadOne(files_[i], options, references, outcomes_[i]);
        } catch (...) {
          outcomes_[i].failure = std::current_exception();
          next = files_.size();
        }
      }
    };
    {
      std::vector<std::jthread> helpers;
      for (int i = 1; i < at_once; ++i) helpers.emplace_back(work);
      work();
    }
    run_.warnings.insert(run_.warnings.end(), references.warnings().begin(), references.warnings().end());
  }

  void ReadOne(const TraceFile& file, const kineto::ReadOptions& options, ReferenceStore& store,
               Outcome& outcome) const {
    const auto references = store.For(file.name);
    std::vector<model::Trace> traces;
    try {
      traces = kineto::ReadTraceFile(file.path, options);
    } catch (const InputError& error) {
      if (file.named) throw;
      outcome.refusal = error.what();
    }
    timeline::Hints hints{forced_engine_, file.name.engine, "the file's name", file.name.stage};
    const auto arguments = arguments_.find(FindBeside(file.path, "server_args.json"));
    if (arguments != arguments_.end() && arguments->second.engine != nullptr) {
      hints.engine = arguments->second.engine;
      hints.engine_evidence = "server_args.json";
    }
    for (const timeline::Reference& reference : *references) hints.references.push_back(&reference);
    for (const model::Trace& trace : traces) {
      const timeline::Timeline timeline = timeline::BuildTimeline(trace, catalog_, WithNotes(hints, trace.metadata));
      outcome.traces.push_back(DescribeTrace(file, timeline, catalog_));
      outcome.traces.back().result = reduce_(timeline);
    }
  }

  const Request& request_;
  Progress& progress_;
  const catalog::Catalog& catalog_;
  const Reduce& reduce_;
  const engines::Engine* forced_engine_;
  std::vector<TraceFile> files_;
  std::int64_t total_bytes_ = 0;
  std::map<std::filesystem::path, ServerArguments> arguments_;
  std::vector<Outcome> outcomes_;
  Run<std::shared_ptr<void>> run_;
};

}  // namespace

Run<std::shared_ptr<void>> ReadRunErased(const Request& request, const catalog::Catalog& catalog,
                                         const Reduce& reduce) {
  Progress silent;
  return RunReader(request, catalog, reduce, silent).Read();
}

}  // namespace stepscope::runs
