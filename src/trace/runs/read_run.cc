#include "trace/runs/read_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "base/core/parallel.h"
#include "base/core/text.h"
#include "trace/formats/formats.h"
#include "trace/runs/arrange.h"
#include "trace/runs/discover.h"
#include "trace/runs/references.h"
#include "trace/timeline/build.h"

namespace stepscope::runs {
namespace {

// Decompression is serial within a file, so one file keeps only about this many threads busy.
constexpr int kThreadsPerFile = 4;
// Each file that is being read holds its whole trace in memory.
constexpr int kMaxFilesAtOnce = 8;

const engines::Engine* ForcedEngine(const std::string& framework) {
  if (framework.empty() || framework == "auto") return nullptr;
  if (const engines::Engine* engine = engines::FindTracedEngine(framework)) return engine;
  throw InputError(
      fmt::format("--framework {} is not known. Use auto, {}.", framework, Join(engines::TracedEngineIds(), ", ")));
}

// A file that `export` wrote states its engine and stage.
timeline::Hints WithExportMetadata(timeline::Hints hints, const model::Metadata& metadata) {
  if (const engines::Engine* engine = engines::FindTracedEngine(metadata.engine)) {
    hints.engine = engine;
    hints.engine_evidence = metadata.engine_evidence.empty() ? "the export's note" : metadata.engine_evidence;
  }
  if (const auto stage = engines::ParseStage(metadata.stage)) hints.stage = stage;
  return hints;
}

class RunReader {
 public:
  RunReader(const Request& request, const catalog::Catalog& catalog, const ReduceToIndex& reduce, Progress& progress)
      : request_(request), progress_(progress), catalog_(catalog), reduce_(reduce) {}

  // Replaces the temporary folder of an unpacked archive by the archive's name in everything that the user sees.
  Run<std::size_t> Read() {
    try {
      ReadAndArrange();
    } catch (const InputError& error) {
      throw InputError(archives_.RestoreNames(error.what()));
    }
    for (auto& [identity, index] : run_.traces) identity.path = archives_.RestoreNames(identity.path);
    for (Server& server : run_.servers) {
      if (server.model_config) server.model_config->path = archives_.RestoreNames(server.model_config->path);
    }
    for (Warning& warning : run_.warnings) warning.message = archives_.RestoreNames(warning.message);
    for (const std::string& file : std::exchange(run_.other_runs, {}))
      run_.other_runs.insert(archives_.RestoreNames(file));
    return std::move(run_);
  }

 private:
  struct Job {
    std::size_t server = 0;
    const TraceFile* file = nullptr;
    std::vector<TraceFacts> traces;
    std::string error;  // An unreadable file that was found in a folder does not stop the others from being read.
  };

  void ReadAndArrange() {
    if (request_.paths.empty())
      throw InputError("no trace was given. Pass a file or a folder, or - for standard input.");
    servers_ = DiscoverServers(request_, archives_, run_);
    for (std::size_t server = 0; server < servers_.size(); ++server) {
      std::ranges::copy(servers_[server].warnings, std::back_inserter(run_.warnings));
      for (const TraceFile& file : servers_[server].files) jobs_.push_back({server, &file});
    }
    ReadFiles();
    std::map<std::size_t, std::vector<TraceFacts>> by_server;
    for (Job& job : jobs_) {
      if (!job.error.empty()) run_.warnings.push_back(Damage("unreadable_file", job.error));
      for (TraceFacts& trace : job.traces) by_server[job.server].push_back(std::move(trace));
    }
    if (by_server.empty()) {
      const auto failed = std::ranges::find_if_not(jobs_, &std::string::empty, &Job::error);
      if (failed != jobs_.end()) throw InputError(failed->error);
      throw InputError(jobs_[0].file->path.string() +
                       " is only a part of a capture. Pass the file with its kernels, or their folder.");
    }
    if (request_.reads_all_servers) SplitUndescribed(by_server);
    NameServers(servers_, archives_);
    std::vector<std::size_t> order;
    order.reserve(by_server.size());
    for (const auto& [server, traces] : by_server) order.push_back(server);
    std::ranges::sort(order, {}, [&](std::size_t server) { return servers_[server].server.name; });
    for (const std::size_t server : order) run_.servers.push_back(servers_[server].server);
    for (std::size_t i = 0; i < order.size(); ++i) ArrangeTraces(i, std::move(by_server[order[i]]), run_);
    std::ranges::stable_sort(run_.traces, {}, [](const auto& trace) { return trace.first.rank; });
    if (request_.strict) ThrowIfDamaged(run_.warnings);
  }

  // The server that nothing describes, if there is one, is the last.
  void SplitUndescribed(std::map<std::size_t, std::vector<TraceFacts>>& by_server) {
    if (servers_.back().is_described || !by_server.contains(servers_.size() - 1)) return;
    const ServerFiles whole = std::move(servers_.back());
    servers_.pop_back();
    std::vector<std::vector<TraceFacts>> parts = SplitIntoServers(std::move(by_server[servers_.size()]));
    for (std::vector<TraceFacts>& traces : parts) {
      servers_.push_back(
          {.server = whole.server, .folder = parts.size() > 1 ? traces[0].file.folder->top : whole.folder});
      by_server[servers_.size() - 1] = std::move(traces);
    }
  }

  void ReadFiles() {
    const int threads = request_.threads > 0 ? request_.threads : UsableThreads();
    const int at_once =
        std::min({static_cast<int>(jobs_.size()), threads, std::clamp(threads / 2, 2, kMaxFilesAtOnce)});
    model::ReadOptions options{.threads = std::min(threads, kThreadsPerFile)};
    if (request_.max_memory_gb > 0)
      options.limits.memory_bytes = static_cast<std::int64_t>(request_.max_memory_gb * 1e9);
    const std::vector<TraceFile> mapping = DiscoverAll(request_.mapping_paths, archives_, run_.warnings);
    std::deque<ReferenceStore> references;
    for (const ServerFiles& server : servers_)
      references.emplace_back(WithGraphCaptures(mapping, server.files, archives_, run_.warnings), catalog_, options);

    ProgressTask bar(progress_, "Reading");
    std::atomic<std::int64_t> done = 0;
    std::int64_t total = 0;
    for (const Job& job : jobs_) total += job.file->bytes;
    options.threads = std::clamp(threads / at_once, 1, kThreadsPerFile);
    options.progress = [&](std::int64_t bytes) {
      progress_.ThrowIfCancelled();
      const std::int64_t so_far = done += bytes;
      bar.Update(total > 0 ? Share(so_far, total) : -1, FormatBytes(so_far));
    };
    ForEachInParallel(at_once, jobs_.size(),
                      [&](std::size_t i) { RunJob(jobs_[i], options, references[jobs_[i].server]); });
    for (const ReferenceStore& store : references)
      std::ranges::copy(store.warnings(), std::back_inserter(run_.warnings));
  }

  void RunJob(Job& job, const model::ReadOptions& options, ReferenceStore& store) const {
    const TraceFile& file = *job.file;
    timeline::Hints hints{forced_engine_, file.name.engine, "the file's name", file.name.stage};
    hints.step_start = request_.step_start;
    if (const Server& server = servers_[job.server].server; server.engine != nullptr) {
      hints.engine = server.engine;
      hints.engine_evidence = server.settings.values.empty() ? kManifestFile : kServerArgumentsFile;
    }
    for (const timeline::Reference& reference : store.ReferencesFor(file.name)) hints.references.push_back(&reference);
    std::vector<model::Trace> traces;
    try {
      traces = formats::ReadTraces(file.path, options);
    } catch (const InputError& error) {
      if (file.named) throw;
      job.error = error.what();
    }
    for (const model::Trace& trace : traces) {
      const timeline::Timeline timeline =
          timeline::BuildTimeline(trace, catalog_, WithExportMetadata(hints, trace.metadata), options.threads);
      job.traces.push_back(DescribeTrace(file, timeline, catalog_));
      job.traces.back().result = reduce_(timeline);
    }
  }

  const Request& request_;
  Progress& progress_;
  const catalog::Catalog& catalog_;
  const ReduceToIndex& reduce_;
  const engines::Engine* forced_engine_ = ForcedEngine(request_.framework);
  Archives own_archives_{progress_, {}};
  Archives& archives_ = request_.archives != nullptr ? *request_.archives : own_archives_;
  std::vector<ServerFiles> servers_;
  std::vector<Job> jobs_;
  Run<std::size_t> run_;
};

}  // namespace

void ThrowIfDamaged(const Warnings& warnings) {
  const auto damage = std::ranges::find_if(warnings, &Warning::is_damage);
  if (damage != warnings.end()) throw InputError(damage->message + " Without --strict, the rest is reported.");
}

Run<std::size_t> ReadIndexed(const Request& request, const catalog::Catalog& catalog, Progress& progress,
                             const ReduceToIndex& reduce) {
  return RunReader(request, catalog, reduce, progress).Read();
}

}  // namespace stepscope::runs
