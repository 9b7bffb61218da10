#include "serving/profile/server_profiler.h"

#include <fmt/core.h>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "serving/accuracy/evaluation_report.h"
#include "serving/profile/environment_checks.h"
#include "serving/profile/profiler_request.h"
#include "serving/profile/side_files.h"
#include "serving/profile/traffic.h"
#include "serving/server/launch_plan.h"

namespace stepscope::profile {
namespace {

constexpr double kWriteAtExitTimeoutS = 180;
constexpr const char* kInboxName = ".incoming";

server::Connection ConnectionFor(const ProfileOptions& options, const PairServer& side) {
  server::Connection connection = options.connection;
  if (!side.url.empty()) connection.url = side.url;
  return server::ConnectionTo(options.command, std::move(connection));
}

// The routes accept only POST, so a GET tells a missing route (404) from one that exists (405). A proxy may answer 404
// in both cases, which is detected with a route that must exist. Then we POST a stop instead, but only to an engine in
// which our own recording would end anyone else's anyway.
bool LacksProfilerRoutes(server::Server& server) {
  if (server.Get("/stop_profile").status != 404) return false;
  if (server.Get("/v1/completions").status == 405) return true;
  return !server.engine().server.profiler.launch_flag.empty() &&
         server.SendAsAdmin("POST", "/stop_profile", Json::object(), std::chrono::seconds(10)).status == 404;
}

}  // namespace

ServerProfiler::ServerProfiler(const ProfileOptions& options, const TraceFormats& formats, const PathMap& paths,
                               const PairServer& side, Progress& progress)
    : options_(options),
      formats_(formats),
      paths_(paths),
      output_dir_(side.output_dir.empty() ? options.output_dir : side.output_dir),
      profiler_(options.profiler),
      server_(ConnectionFor(options, side), progress, options.command) {
  if (!side.prefix.empty()) profiler_.prefix = side.prefix;
  if (Contains(profiler_.prefix, "/"))
    throw InputError("--profile-prefix is part of a file name, so it cannot contain a slash.");
  if (!options.tool.empty()) {
    tool_.emplace(options, server_.engine());
    profiler_ = {.num_steps = profiler_.num_steps, .start_step = profiler_.start_step, .activities = {"CUDA_PROFILER"}};
  }
  if (!server_.engine().id.empty()) RequireProfiler();
  if (options.command.empty()) return;

  if (net::PortIsTaken(server_.address())) {
    throw EnvironmentError(
        fmt::format("port {} is already in use. Give the server another --port, or profile the one that "
                    "is running: stepscope profile --url {}",
                    server_.address().port, server_.url()));
  }
  adds_launch_flag_ = !tool_ && options.server_trace_dir.empty() &&
                      server::NeedsProfilerFlag(*server_.launch_command(), server_.engine());
  if (server_.admin_key().empty()) server_.SetAdminKey(server::ChooseAdminKey(server_.engine()));
}

void ServerProfiler::RequireProfiler() const {
  if (tool_) return;
  if (server_.engine().id.empty()) {
    throw InputError(fmt::format("cannot tell which engine serves {}. Name it with --framework.", server_.url()));
  }
  if (!server_.engine().server.profiler.exists) {
    throw InputError(
        fmt::format("{} has no torch profiler, so it cannot be profiled. On a GPU, let stepscope launch it with "
                    "--profiler nsys or rocprofv3. stepscope bench and stepscope accuracy "
                    "work with it.",
                    server_.engine().name));
  }
}

void ServerProfiler::Connect(const std::filesystem::path& folder, ClientLog& log) {
  folder_ = folder;
  log_ = &log;
  MakeFolders(folder_);
  RequireRoom(folder_, RankLayout(server_).count());
  server_.set_log([&log](std::string_view line) { log.Record(line); });
  if (!options_.command.empty()) {
    log.WarnAll(RocmWarnings(server_, options_.command));
    Launch();
  }
  launched_ ? launched_->WaitUntilReady(server_, optional_flags_) : server_.WaitUntilReady();
  if (launched_) launched_words_ = launched_->command().words;
  RequireProfiler();
  if (!tool_ || tool_->engine_opens_window()) RefuseHarmfulVariables(server_, launched_words_);
  const RankLayout ranks(server_);
  log.Note(fmt::format("{} is ready at {}: {}, {}",
                       Trim(server_.engine().name + " " + server_.Setting("version").value_or("")), server_.url(),
                       server_.model().empty() ? "model not named" : server_.model(),
                       ranks.count() > 0 ? FormatCount(ranks.count(), "rank") : "ranks not known"));

  StoreServerFacts(server_, folder_, paths_, log);

  RequireRoom(folder_, ranks.count());
  if (tool_) return;
  FindFixedFolder();
  if (server_.wrapper().hides_graph_kernels) {
    log.Warn(
        {"handover",
         "`stepscope run` uses CUPTI to time this server's graphs as a whole. With a CUPTI newer than 13.0, that may "
         "hide their kernels from the profiler until a restart. If the decode trace lacks them, launch the "
         "server with `stepscope run --allow-profile`, which implies --cuda-graph-trace node."});
  }
  if (!server_.engine().server.profiler.admin_key_variable.empty()) {
    // The server checks the key before it rejects the method. So this starts nothing, and finds a bad key before the
    // warm-up.
    const net::Response answer = server_.SendAsAdmin("PUT", "/start_profile", {}, std::chrono::seconds(5));
    server_.RejectIfUnauthorised(answer.status, "/start_profile");
  }
  log.WarnAll(RocmWarnings(server_, options_.command));
  log.WarnAll(UnusedOptions(server_.engine(), profiler_, adds_launch_flag_));
  if (profiler_.merge && !profiler_.prefix.empty()) {
    log.Warn({"unused_flag",
              "the engine does not merge files that have a --profile-prefix. Merge them with stepscope export."});
  }
}

void ServerProfiler::Launch() {
  server::ProfilerNeeds profiler{.admin_key = server_.admin_key()};
  if (adds_launch_flag_) {
    fixed_ = {folder_ / kInboxName, /*is_ours=*/true};
    MakeFolders(fixed_.local);
    profiler.launch_config = DumpJson(LaunchConfig(server_.engine(), profiler_, paths_.ToServer(fixed_.local)), -1);
  }
  server::LaunchNeeds needs{
      .request_timing = !tool_, .unbuffered_output = true, .profiler = profiler, .stopped_by_signal = true};
  if (!tool_ && options_.path_maps.empty()) needs.shared_folder = std::filesystem::absolute(folder_);
  server::LaunchPlan plan = server::PlanLaunch(*server_.launch_command(), server_.engine(), needs);
  if (tool_) tool_->Wrap(plan, folder_);
  const bool writes_at_exit = tool_ && tool_->writes_at_exit();
  const double grace_s = std::max(options_.shutdown_timeout_s, writes_at_exit ? kWriteAtExitTimeoutS : 0);
  for (const std::string& note : plan.notes) log_->Note(note);
  launched_words_ = plan.command.words;
  optional_flags_ = plan.optional_flags;
  log_->Record("launching " + server::ShellLine(log_->redactor().CommandLine(launched_words_)));
  launched_.emplace(plan.command, os::FromSeconds(grace_s), folder_ / "server.log", log_->redactor(),
                    writes_at_exit ? os::StopOrder::kChildrenFirst : os::StopOrder::kAllAtOnce);
  log_->Note(fmt::format("launched {}; its log is {}", server_.engine().name, (folder_ / "server.log").string()));
  server_.set_watch(launched_->Watch());
}

void ServerProfiler::FindFixedFolder() {
  const engines::Engine& engine = server_.engine();
  if (fixed_.is_ours) return;
  const std::string reported = server_.Setting("trace_dir").value_or(server_.wrapper().trace_folder);
  if (reported.empty() && engine.server.profiler.may_be_missing && LacksProfilerRoutes(server_)) {
    throw EnvironmentError(fmt::format("{} was launched without its profiler. {}", engine.name,
                                       engine.server.profiler.missing_route_advice));
  }
  if (engine.server.profiler.fields.contains("output_dir")) return;
  if (!options_.server_trace_dir.empty() || !reported.empty()) {
    fixed_.local = paths_.ToLocal(options_.server_trace_dir.empty() ? server_.working_directory() / reported
                                                                    : std::filesystem::path(options_.server_trace_dir));
    fixed_.is_ours = fixed_.local == server_.wrapper().trace_folder;
    return;
  }
  if (output_dir_.empty()) {
    throw InputError(
        fmt::format("{} writes its traces to the folder that {} named at its launch, and does not say which. "
                    "Name it with --server-trace-dir.",
                    engine.name, engine.server.profiler.launch_flag));
  }
  fixed_.local = paths_.OutputFolder(output_dir_);
}

void ServerProfiler::CheckAccuracy(const accuracy::Evaluation& evaluation) {
  if (server_.engine().server.generation.beam_search) {
    return log_->Note(fmt::format("skipping the accuracy check: {} is a recommender and answers no questions",
                                  server_.engine().name));
  }
  log_->Note("checking accuracy");
  const accuracy::EvaluationResult result = evaluation.Run(server_, options_.bench.client.backend);
  log_->WarnAll(result.warnings);
  WriteFileAtomically(folder_ / "accuracy.json", DumpJson(ToJson(result)) + '\n');
  if (!result.Passed()) {
    throw Error(
        ExitStatus::kGateFailed,
        fmt::format("{} is below {}, so nothing was profiled: the speed of a broken model says little. Its replies are "
                    "in accuracy.json. For a small model, lower --min-accuracy or pass --skip-accuracy.",
                    accuracy::Describe(result), *result.min_accuracy));
  }
  log_->Note(accuracy::Describe(result));
}

void ServerProfiler::Record(bench::Benchmark* benchmark) {
  if (benchmark != nullptr) {
    benchmark->Start(server_, folder_, /*always_csv=*/true, [this](const Warning& warning) { log_->Warn(warning); });
  }
  if (tool_ && launched_) tool_->AllowForLateProcesses(launched_->Processes());
  Recorder recorder(server_, options_, formats_, paths_, fixed_, *log_, recordings_, tool_ ? &*tool_ : nullptr);
  RecordTraffic(recorder, profiler_, folder_, benchmark);
  if (launched_) launched_->RequireOwnPort(server_.address());
  if (!tool_) return;
  if (tool_->writes_at_exit()) Close();
  Recording& recording = recordings_.back();
  recording.traces = tool_->AwaitFiles(server_.progress());
  // Such a tool writes a file for each process.
  if (const RankLayout ranks(server_);
      tool_->writes_at_exit() && std::ssize(recording.traces) < ranks.count() / ranks.nodes()) {
    recording.problem = fmt::format(
        "{} wrote {} for {}. Its messages are in server.log; --shutdown-timeout gives it longer than {:.0f} s to "
        "write.",
        options_.tool, FormatCount(std::ssize(recording.traces), "file"), FormatCount(ranks.count(), "rank"),
        kWriteAtExitTimeoutS);
    log_->Warn({"missing_ranks", recording.problem});
  }
}

void ServerProfiler::Close() {
  if (launched_) {
    if (!launched_->stopped() && !launched_->Ending()) log_->Note("stopping the server");
    if (!launched_->Stop())
      log_->Warn({"processes_left", "some of the server's processes could not be killed. Look for them with ps."});
    if (!launched_->LogIsWhole())
      log_->Warn({"log_incomplete", "server.log could not be written in full. Check the disk."});
  }
  std::error_code not_empty;
  if (adds_launch_flag_) std::filesystem::remove(fixed_.local, not_empty);
}

std::string ServerProfiler::CloseAfter(const Error& error) {
  std::string message =
      launched_ && error.status() == ExitStatus::kEnvironment ? launched_->StopAfter(error) : error.what();
  Close();
  return message;
}

Json ServerProfiler::Describe(const std::filesystem::path& base) const {
  const auto relative = [&](const std::filesystem::path& path) { return path.lexically_proximate(base).string(); };
  const auto describe = [&](const Recording& recording) {
    return Json{{"folder", relative(recording.folder)},
                {"start_profile", recording.request},
                {"traces", JsonArray(recording.traces, relative)},
                {"other_files", JsonArray(recording.other_files, relative)},
                {"problem", OrNull(recording.problem)}};
  };
  const std::int64_t ranks = RankLayout(server_).count();
  return {{"url", server_.url()},
          {"engine", OrNull(server_.engine().id)},
          {"version", OrNull(server_.Setting("version"))},
          {"model", OrNull(server_.model())},
          {"ranks", ranks > 0 ? Json(ranks) : Json()},
          {"command", options_.command},
          {"command_as_launched", launched_words_},
          {"captures", JsonArray(recordings_, describe)}};
}

}  // namespace stepscope::profile
