#include "serving/profile/recorder.h"

#include <fmt/core.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/os/clock.h"
#include "serving/handover/lease.h"
#include "serving/profile/armed_profiler.h"
#include "serving/profile/profiler_request.h"
#include "serving/profile/trace_watcher.h"

namespace stepscope::profile {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr double kLivenessIntervalS = 2;
// Ranks export in parallel, so the other ranks' files soon follow the first one.
constexpr double kOtherRanksWaitS = 2;
// These limit how long the folder may stay unchanged. An export writes nothing until it has serialised the whole trace.
constexpr double kTimeoutAfterExportS = 30;
constexpr double kTimeoutDuringExportS = 300;
// Tokens from this many steps before the start may reach us after it.
constexpr int kStepsInFlight = 2;
// Extra steps cost nothing if the engine stops its profiler by itself.
constexpr int kSpareSteps = 8;
constexpr std::int64_t kFullDiskBytes = 1'000'000;
constexpr const char* kScratchName = ".cancelled";

// Returns false once the traffic is over.
bool AdvanceTraffic(Traffic& traffic) {
  const bool more = traffic.driver->Advance();
  if (const requests::Record* failure = traffic.driver->last_failure();
      failure != nullptr && (!traffic.may_fail || traffic.driver->MostlyFails())) {
    traffic.client->RequireSuccess(*failure, "during the capture, a request");
  }
  return more;
}

// Makes a hard link or a copy, so that the server's own file is never changed.
void LinkOrCopy(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::create_hard_link(from, to, error);
  if (!error) return;
  AtomicFile copy(to);
  std::filesystem::copy_file(from, copy.temporary_path(), std::filesystem::copy_options::overwrite_existing, error);
  if (error) {
    throw EnvironmentError(fmt::format("cannot copy {} to {}: {}. Run stepscope triage on it where it is.",
                                       from.string(), to.string(), error.message()));
  }
  copy.Commit();
}

}  // namespace

Recorder::Recorder(const server::Server& server, const ProfileOptions& options, const TraceFormats& formats,
                   const PathMap& paths, FixedFolder fixed, ClientLog& log, std::vector<Recording>& recordings,
                   const ExternalProfiler* tool)
    : server_(server),
      options_(options),
      formats_(formats),
      paths_(paths),
      fixed_(std::move(fixed)),
      log_(log),
      recordings_(recordings),
      ranks_(server),
      tool_(tool) {}

std::filesystem::path Recorder::ArrivalFolder(const Recording& recording) const {
  return fixed_.local.empty() ? recording.folder : fixed_.local;
}

void Recorder::Record(const std::filesystem::path& folder, const ProfilerOptions& profiler, Traffic traffic) {
  MakeFolders(folder);
  Recording& recording = recordings_.emplace_back(Recording{
      folder, StartBody(server_.engine(), server_.Setting("version").value_or(""), profiler, paths_.ToServer(folder))});
  RequireRoom(ArrivalFolder(recording), ranks_.count());
  TraceWatcher watcher(ArrivalFolder(recording), formats_, ranks_, profiler.by_stage);
  if (tool_ != nullptr) {
    RunUnderTool(recording, profiler, traffic, watcher);
    return traffic.Stop();
  }
  try {
    Run(recording, profiler, traffic, watcher);
  } catch (const Error&) {
    CollectFiles(recording, watcher);
    throw;
  }
  CollectFiles(recording, watcher);
}

void Recorder::Run(Recording& recording, const ProfilerOptions& profiler, Traffic& traffic, TraceWatcher& watcher) {
  const handover::Lease lease(server_.url());
  if (!lease.problem().empty()) log_.Warn({"handover", lease.problem()});
  const engines::ProfilerControl& control = server_.engine().server.profiler;

  ArmedProfiler armed(server_, recording.request, paths_.ToServer(recording.folder / kScratchName));
  traffic.whole_run ? traffic.whole_run() : AwaitSteps(profiler, traffic, watcher);
  traffic.Stop();

  // A needless stop is harmless, but puts a traceback in SGLang's log.
  const bool stopped_itself = profiler.num_steps > 0 && watcher.AllHaveBegun() && ranks_.count() > 0;
  net::Response stop{.status = 200};
  if (!stopped_itself || control.always_needs_stop) {
    log_.Note("waiting for the server to write its traces");
    stop = armed.Stop(os::FromSeconds(options_.stop_timeout_s));
  }
  if (stopped_itself && stop.status != 0) armed.MarkFinished();
  if (stop.failure == net::Failure::kTimeout) {
    throw EnvironmentError(
        fmt::format("/stop_profile gave no answer in {} s. A long capture with stacks is slow to write: "
                    "capture less, pass --no-with-stack, or raise --stop-timeout.",
                    options_.stop_timeout_s));
  }
  AwaitFiles(watcher, profiler, control.stop_waits_for_files);
  if (watcher.IsComplete()) armed.MarkFinished();
  ReportMissingTraces(recording, watcher, stop);
}

void Recorder::RunUnderTool(Recording& recording, const ProfilerOptions& profiler, Traffic& traffic,
                            TraceWatcher& watcher) {
  const auto keep_busy = [&] {
    if (traffic.driver && AdvanceTraffic(traffic)) return;
    server_.progress().Pause(kPollInterval);
    server_.Check();
  };
  std::optional<ArmedProfiler> armed;
  if (tool_->engine_opens_window()) {
    armed.emplace(server_, recording.request, recording.folder / kScratchName);
  } else {
    recording.request = Json::object();
    tool_->OpenWindow(keep_busy);
  }
  traffic.whole_run ? traffic.whole_run() : AwaitSteps(profiler, traffic, watcher);
  // A needless stop puts a traceback in SGLang's log, which would be mistaken for the cause of any later failure.
  const bool stopped_itself = profiler.num_steps > 0 && !server_.engine().server.profiler.always_needs_stop &&
                              traffic.driver && traffic.driver->steps() >= StepsUntilOver(profiler, traffic);
  // rocprofv3 may still be recording in some workers, so their load goes on.
  if (armed || !tool_->writes_at_exit()) traffic.Stop();
  log_.Note(fmt::format("waiting for {} to write its capture", options_.tool));
  if (!armed) return tool_->CloseWindow(server_, keep_busy);
  stopped_itself ? armed->MarkFinished() : static_cast<void>(armed->Stop(os::FromSeconds(options_.stop_timeout_s)));
}

// Returns how many steps must pass before the recording is surely over. Its files usually show that sooner.
int Recorder::StepsUntilOver(const ProfilerOptions& profiler, const Traffic& traffic) const {
  if (profiler.by_stage) return StepsForBothStages(profiler);
  const int window = profiler.start_step + profiler.num_steps;
  // Such an engine may not count steps at all, and then every extra step ends up in the trace.
  if (server_.engine().server.profiler.always_needs_stop) return window + (traffic.is_streaming ? kStepsInFlight : 0);
  return window + kSpareSteps;
}

void Recorder::AwaitSteps(const ProfilerOptions& profiler, Traffic& traffic, TraceWatcher& watcher) {
  if (traffic.driver) traffic.driver->ResetSteps();
  if (options_.until_enter) log_.Note("capturing; press Enter to stop");
  const os::Stopwatch running;
  os::Stopwatch since_poll, since_alive, since_first_file;
  ProgressTask task(server_.progress(), "Capturing");
  for (;;) {
    if (traffic.driver && running.Seconds() >= traffic.delay_s) {
      if (!AdvanceTraffic(traffic)) break;
      if (profiler.num_steps > 0 && traffic.driver->steps() >= StepsUntilOver(profiler, traffic)) break;
      if (os::FromSeconds(since_poll.Seconds()) < kPollInterval) continue;
    } else {
      server_.progress().Pause(kPollInterval);
      server_.Check();
      if (since_alive.Seconds() > kLivenessIntervalS) {
        if (server_.IsGone()) throw EnvironmentError("the server went away during the capture. See its log.");
        since_alive = {};
      }
    }
    since_poll = {};
    task.Update(-1, fmt::format("({:.0f} s)", running.Seconds()));
    if (options_.duration_s > 0 && running.Seconds() >= options_.duration_s) break;
    if (options_.until_enter && options_.until_enter()) break;
    if (profiler.num_steps == 0) continue;

    if (!watcher.HasBegun()) since_first_file = {};
    watcher.Scan();
    if (watcher.AllHaveBegun() || (watcher.HasBegun() && since_first_file.Seconds() > kOtherRanksWaitS)) break;
    if (running.Seconds() > options_.capture_timeout_s) {
      log_.Warn({"few_steps", fmt::format("the capture of {} had not ended after {} s, so it was stopped and may hold "
                                          "fewer. Steps need traffic; --capture-timeout waits longer.",
                                          FormatCount(profiler.num_steps, "step"), options_.capture_timeout_s)});
      break;
    }
  }
  watcher.Scan();
}

void Recorder::AwaitFiles(TraceWatcher& watcher, const ProfilerOptions& profiler, bool export_is_over) {
  const os::Stopwatch waiting;
  os::Stopwatch since_alive;
  ProgressTask task(server_.progress(), "Waiting for traces");
  for (;; server_.progress().Pause(kPollInterval)) {
    watcher.Scan();
    watcher.Verify();
    const double quiet_s = std::min(watcher.SecondsSinceChange(), waiting.Seconds());
    const bool late = export_is_over || watcher.CompleteTraces() > (profiler.by_stage ? watcher.ExpectedRanks() : 0);
    const double timeout_s = options_.trace_timeout_s.value_or(late ? kTimeoutAfterExportS : kTimeoutDuringExportS);
    // If we do not know how many files to expect, we wait until the folder has stopped changing.
    const bool more_may_come = watcher.ExpectedRanks() == 0 || profiler.merge;
    if (watcher.IsComplete() && (!more_may_come || quiet_s > std::min(kOtherRanksWaitS, timeout_s))) return;
    if (quiet_s > timeout_s) return;
    server_.Check();
    if (since_alive.Seconds() > kLivenessIntervalS && !watcher.IsComplete()) {
      if (server_.IsGone())
        throw EnvironmentError(fmt::format("the server went away: {}. See its log.", watcher.DescribeMissing()));
      since_alive = {};
    }
    task.Update(-1, fmt::format("({:.0f} s) {}", waiting.Seconds(), watcher.DescribeMissing()));
  }
}

void Recorder::ReportMissingTraces(Recording& recording, const TraceWatcher& watcher, const net::Response& stop) {
  if (watcher.IsComplete()) return;
  const std::filesystem::path arrival = ArrivalFolder(recording);
  std::string problem = fmt::format("{} in {}.", watcher.DescribeMissing(), arrival.string());
  const std::int64_t free = FreeBytes(arrival);
  if (free >= 0 && free < kFullDiskBytes) {
    problem += " The disk is full: free some space, or choose another with --output-dir.";
  } else if (!watcher.files().empty()) {
    problem += " See the server's log; --trace-timeout waits longer.";
  } else {
    if (!stop.ok()) problem += fmt::format(" /stop_profile gave {}.", server_.Describe(stop));
    problem += fixed_.local.empty() || fixed_.is_ours
                   ? fmt::format(" The server was told to write to {}.", paths_.ToServer(arrival).string())
                   : " If it writes to another folder, name that with --server-trace-dir.";
    problem +=
        " If it runs in a container or on another machine, share a folder and pass --path-map SERVER=LOCAL. "
        "Otherwise its log has the reason.";
  }
  if (watcher.CompleteTraces() == 0) throw EnvironmentError(problem);
  if (ranks_.nodes() > 1 && watcher.CompleteTraces() * ranks_.nodes() >= watcher.ExpectedRanks()) {
    log_.Warn({"missing_ranks", fmt::format("{}: other nodes write to their own disks. Copy their files here, or use a "
                                            "shared --output-dir.",
                                            watcher.DescribeMissing())});
  } else {
    log_.Warn({"missing_ranks", problem});
    recording.problem = problem;
  }
}

void Recorder::CollectFiles(Recording& recording, TraceWatcher& watcher) {
  std::error_code ignored;
  std::filesystem::remove_all(recording.folder / kScratchName, ignored);
  watcher.Scan();
  watcher.Scan();  // Verify() reads only files that are unchanged between two scans.
  watcher.Verify();
  for (const auto& [name, file] : watcher.files()) {
    const std::filesystem::path path = ArrivalFolder(recording) / name, ours = recording.folder / name;
    if (fixed_.is_ours) {
      LinkOrCopy(path, ours);  // It may be on another file system.
      std::filesystem::remove(path);
    } else if (!fixed_.local.empty()) {
      if (!file.is_trace) continue;
      LinkOrCopy(path, ours);
    }
    if (file.rank && file.IsComplete()) {
      recording.traces.push_back(ours);
    } else if (path.extension() != ".jsonl" && path.extension() != ".csv") {
      recording.other_files.push_back(ours);
    }
  }
}

}  // namespace stepscope::profile
