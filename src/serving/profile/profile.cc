#include "serving/profile/profile.h"

#include <fmt/core.h>
#include <unistd.h>

#include <list>

#include "base/core/files.h"
#include "base/core/units.h"
#include "base/core/version.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "knowledge/engines/advice.h"
#include "serving/profile/server_profiler.h"

namespace stepscope::profile {
namespace {

bool IsPair(const ProfileOptions& options) { return !options.mapping.url.empty(); }

void ValidateOptions(const ProfileOptions& options) {
  if (options.mapping.url.empty() != options.formal.url.empty()) {
    throw InputError(
        "--mapping-url and --formal-url go together. Give a server that runs without graphs, and the server to "
        "measure.");
  }
  if (IsPair(options) && (!options.command.empty() || !options.connection.url.empty())) {
    throw InputError(
        "--mapping-url and --formal-url name two running servers. Leave out --url and the launch command.");
  }
  if (!IsPair(options) && options.command.empty() && options.connection.url.empty()) {
    throw InputError(
        "name a server: `stepscope profile --url http://127.0.0.1:30000` for one that is running, or "
        "`stepscope profile -- sglang serve ...` to launch one.");
  }
  if (options.profiler.num_steps > 0) return;
  // In SGLang, recording by stage without a step count would crash the scheduler.
  if (options.profiler.by_stage)
    throw InputError("--profile-by-stage counts steps. Give --profile-steps, and no --duration or --until-enter.");
  if (!options.IsTimed() && options.traffic != TrafficKind::kBench && options.traffic != TrafficKind::kProbe) {
    throw InputError("this traffic would never end. Give --profile-steps above 0, --duration or --until-enter.");
  }
}

// Carries out one profile, from creating its folder to writing its manifest.
class ProfileRun {
 public:
  ProfileRun(const ProfileOptions& options, const TraceFormats& formats, Progress& progress)
      : options_(options), paths_(options.path_maps) {
    servers_.emplace_back(options, formats, paths_, options.formal, progress);
    if (IsPair(options)) servers_.emplace_back(options, formats, paths_, options.mapping, progress);
    if (options.evaluation) evaluation_.emplace(*options.evaluation, progress);
    if (options.traffic == TrafficKind::kBench) {
      benchmark_.emplace(options.bench);
      bench::BenchOptions for_mapping = options.bench;
      for_mapping.output_file.clear();
      if (IsPair(options)) mapping_benchmark_.emplace(for_mapping);
    }
    folder_ = MakeRunFolder(paths_.OutputFolder(options.output_dir));
    secrets::Redactor redactor = servers_.front().server().redactor();
    redactor.LearnFromCommandLine(own_command_);
    log_.emplace(folder_ / "client.log", std::move(redactor), progress);
  }

  Profile Run() {
    try {
      WriteManifest("running", "");  // This manifest remains if we are killed with SIGKILL.
      RecordServers();
    } catch (const Error& error) {
      Fail(error);
    } catch (const std::filesystem::filesystem_error& error) {
      Fail(EnvironmentError(error.what()));
    }
    Profile profile = Result();
    WriteManifest(profile.problem.empty() ? "complete" : "incomplete", profile.problem);
    return profile;
  }

 private:
  std::filesystem::path FolderOf(const PairServer& side, const char* name) const {
    return side.output_dir.empty() ? folder_ / name : MakeRunFolder(paths_.OutputFolder(side.output_dir));
  }

  void RecordServers() {
    ServerProfiler& formal = servers_.front();
    ServerProfiler& mapping = servers_.back();
    formal.Connect(IsPair(options_) ? FolderOf(options_.formal, "formal") : folder_, *log_);
    if (IsPair(options_)) {
      mapping.Connect(FolderOf(options_.mapping, "mapping"), *log_);
      if (mapping.server().Switch("graphs_off") == false) {
        log_->Warn(
            {"mapping_has_graphs", fmt::format("the mapping server uses graphs, so its kernels have no source lines. "
                                               "Launch it with {}.",
                                               mapping.server().engine().advice.graphs_off)});
      }
    }
    evaluation_ ? formal.CheckAccuracy(*evaluation_) : log_->Record("skipping the accuracy check");
    formal.Record(benchmark_ ? &*benchmark_ : nullptr);
    if (IsPair(options_)) mapping.Record(mapping_benchmark_ ? &*mapping_benchmark_ : nullptr);
    formal.Close();
  }

  [[noreturn]] void Fail(const Error& error) {
    std::string message = log_->redactor().Text(servers_.front().CloseAfter(error));
    log_->Record("error: " + message);
    const auto* cancelled = dynamic_cast<const Cancelled*>(&error);
    try {
      WriteManifest(cancelled != nullptr ? "interrupted" : "failed", message);
    } catch (const Error&) {
      // The first failure, which may be this same full disk, is the one to report.
    }
    const Profile kept = Result();
    const auto traces = std::ssize(kept.traces) + std::ssize(kept.mapping_traces);
    message += fmt::format("\nThe logs{} are in {}", traces > 0 ? " and " + FormatCount(traces, "whole trace") : "",
                           folder_.string());
    if (cancelled != nullptr) throw Cancelled(*cancelled, message);
    throw Error(error.status(), message);
  }

  Profile Result() const {
    Profile profile{.folder = folder_};
    for (const ServerProfiler& server : servers_) {
      auto& traces = &server == &servers_.front() ? profile.traces : profile.mapping_traces;
      for (const Recording& recording : server.recordings()) {
        traces.insert(traces.end(), recording.traces.begin(), recording.traces.end());
        profile.other_files.insert(profile.other_files.end(), recording.other_files.begin(),
                                   recording.other_files.end());
        if (profile.problem.empty()) profile.problem = recording.problem;
      }
    }
    if (IsPair(options_)) {
      profile.formal_folder = servers_.front().folder();
      profile.mapping_folder = servers_.back().folder();
    }
    if (benchmark_) profile.benchmark = benchmark_->result();
    return profile;
  }

  void WriteManifest(const char* status, const std::string& error) const {
    std::error_code ignored;
    Json manifest = {{"schema", "stepscope.manifest/1"},
                     {"stepscope", Version()},
                     {"started", started_},
                     {"status", status},
                     {"error", OrNull(error)},
                     {"warnings", ToJson(log_->warnings())},
                     {"command", own_command_},
                     {"working_directory", std::filesystem::current_path(ignored).string()},
                     {"workload", EnumName(options_.traffic)},
                     {"warmup_steps", options_.warmup_steps},
                     {"profile_steps", options_.profiler.num_steps},
                     {"server", servers_.front().Describe(folder_)},
                     {"mapping_server", IsPair(options_) ? servers_.back().Describe(folder_) : Json()}};
    WriteFileAtomically(folder_ / "manifest.json", DumpJson(log_->redactor().Value(std::move(manifest))) + '\n');
  }

  const ProfileOptions& options_;
  const PathMap paths_;
  const std::string started_ = os::LocalTime("%FT%T%z");
  const std::vector<std::string> own_command_ = os::ReadCommandLine("", getpid());
  std::optional<ClientLog> log_;
  std::list<ServerProfiler> servers_;  // The formal or only server, then the mapping one.
  std::optional<accuracy::Evaluation> evaluation_;
  std::optional<bench::Benchmark> benchmark_;
  std::optional<bench::Benchmark> mapping_benchmark_;
  std::filesystem::path folder_;
};

}  // namespace

Profile RunProfile(ProfileOptions options, const TraceFormats& formats, Progress& progress) {
  if (options.IsTimed()) options.profiler.num_steps = 0;
  ValidateOptions(options);
  return ProfileRun(options, formats, progress).Run();
}

}  // namespace stepscope::profile
