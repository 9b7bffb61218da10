#include "serving/profile/recorder.h"

#include <fmt/core.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/os/clock.h"
#include "serving/handover/lease.h"
#include "serving/profile/armed_profiler.h"
#include "serving/profile/profiler_request.h"
#include "serving/profile/trace_watch.h"

namespace stepscope::profile {
namespace {

constexpr std::chrono::milliseconds kLookEvery{50};
constexpr double kAskWhetherAliveEveryS = 2;
// Ranks export side by side, so the others' files follow the first one's closely.
constexpr double kOtherRanksFollowS = 2;
// How long the folder may stay unchanged. An export shows nothing until it has serialised the whole trace.
constexpr double kQuietAfterExportS = 30;
constexpr double kQuietDuringExportS = 300;
// Tokens that reach us after the start, of steps that were before it.
constexpr int kStepsInFlight = 2;
// Cost nothing where the engine stops by itself.
constexpr int kSpareSteps = 8;
constexpr std::int64_t kFullDiskBytes = 1'000'000;
constexpr const char* kScratchName = ".cancelled";

// Returns false once the traffic is over.
bool KeepGoing(Traffic& traffic) {
  const bool more = traffic.driver->Advance();
  if (const load::Record* failure = traffic.driver->last_failure();
      failure != nullptr && (!traffic.may_fail || traffic.driver->MostlyFails())) {
    traffic.client->RequireSuccess(*failure, "during the capture, a request");
  }
  return more;
}

// The server's own file is never changed: ours is a second name for it, or a copy.
void Duplicate(const std::filesystem::path& from, const std::filesystem::path& to) {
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
                   const PathMap& paths, FixedFolder fixed, Journal& journal, std::vector<Capture>& captures,
                   const ExternalProfiler* tool)
    : server_(server),
      options_(options),
      formats_(formats),
      paths_(paths),
      fixed_(std::move(fixed)),
      journal_(journal),
      captures_(captures),
      ranks_(server),
      tool_(tool) {}

std::filesystem::path Recorder::ArrivalFolder(const Capture& capture) const {
  return fixed_.local.empty() ? capture.folder : fixed_.local;
}

void Recorder::Record(const std::filesystem::path& folder, const ProfilerOptions& profiler, Traffic traffic) {
  MakeFolders(folder);
  Capture& capture = captures_.emplace_back(Capture{
      folder, StartBody(server_.engine(), server_.Setting("version").value_or(""), profiler, paths_.ToServer(folder))});
  RequireRoom(ArrivalFolder(capture), ranks_.count());
  TraceWatch watch(ArrivalFolder(capture), formats_, ranks_, profiler.by_stage);
  if (tool_ != nullptr) return RunUnderTool(capture, profiler, traffic, watch);
  try {
    Run(capture, profiler, traffic, watch);
  } catch (const Error&) {
    Collect(capture, watch);
    throw;
  }
  Collect(capture, watch);
}

void Recorder::Run(Capture& capture, const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch) {
  const handover::Lease lease(server_.url());
  if (!lease.problem().empty()) journal_.Warn({"handover", lease.problem()});
  const engines::ProfilerControl& control = server_.engine().server.profiler;

  ArmedProfiler armed(server_, capture.request, paths_.ToServer(capture.folder / kScratchName));
  traffic.whole_run ? traffic.whole_run() : AwaitSteps(profiler, traffic, watch);
  traffic.driver.reset();

  // A needless stop is harmless, but puts a traceback in SGLang's log.
  const bool stopped_itself = profiler.num_steps > 0 && watch.AllHaveBegun() && ranks_.count() > 0;
  net::Response stop{.status = 200};
  if (!stopped_itself || control.always_needs_stop) {
    journal_.Note("waiting for the server to write its traces");
    stop = armed.Stop(os::FromSeconds(options_.stop_timeout_s));
  }
  if (stopped_itself && stop.status != 0) armed.MarkFinished();
  if (stop.failure == net::Failure::kTimeout) {
    throw EnvironmentError(
        fmt::format("/stop_profile gave no answer in {} s. A long capture with stacks is slow to write: "
                    "capture less, pass --no-with-stack, or raise --stop-timeout.",
                    options_.stop_timeout_s));
  }
  AwaitFiles(watch, profiler, control.stop_waits_for_files);
  if (watch.IsComplete()) armed.MarkFinished();
  Judge(capture, watch, stop);
}

void Recorder::RunUnderTool(Capture& capture, const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch) {
  const auto keep_busy = [&] {
    if (traffic.driver && KeepGoing(traffic)) return;
    server_.progress().Pause(kLookEvery);
    server_.Check();
  };
  std::optional<ArmedProfiler> armed;
  if (tool_->engine_opens_window()) {
    armed.emplace(server_, capture.request, capture.folder / kScratchName);
  } else {
    capture.request = Json::object();
    tool_->OpenWindow(keep_busy);
  }
  traffic.whole_run ? traffic.whole_run() : AwaitSteps(profiler, traffic, watch);
  // A needless stop puts a traceback in SGLang's log, which would then pass for the cause of any later failure.
  const bool stopped_itself = profiler.num_steps > 0 && !server_.engine().server.profiler.always_needs_stop &&
                              traffic.driver && traffic.driver->steps() >= StepsToBeSure(profiler, traffic);
  // rocprofv3 may still be recording in some workers, so their load goes on.
  if (armed || !tool_->writes_at_exit()) traffic.driver.reset();
  journal_.Note(fmt::format("waiting for {} to write its capture", options_.tool));
  if (!armed) return tool_->CloseWindow(server_, keep_busy);
  stopped_itself ? armed->MarkFinished() : static_cast<void>(armed->Stop(os::FromSeconds(options_.stop_timeout_s)));
}

// How many steps we must see before the capture is surely over. Usually its files show that sooner.
int Recorder::StepsToBeSure(const ProfilerOptions& profiler, const Traffic& traffic) const {
  if (profiler.by_stage) return StepsForBothStages(profiler);
  const int window = profiler.start_step + profiler.num_steps;
  // Such an engine may not count at all, and then every further step lands in the trace.
  if (server_.engine().server.profiler.always_needs_stop) return window + (traffic.is_streaming ? kStepsInFlight : 0);
  return window + kSpareSteps;
}

void Recorder::AwaitSteps(const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch) {
  if (traffic.driver) traffic.driver->ResetSteps();
  if (options_.until_enter) journal_.Note("capturing; press Enter to stop");
  const os::Stopwatch running;
  os::Stopwatch since_look, since_alive, since_first_file;
  ProgressTask task(server_.progress(), "Capturing");
  for (;;) {
    if (traffic.driver && running.Seconds() >= traffic.delay_s) {
      if (!KeepGoing(traffic)) break;
      if (profiler.num_steps > 0 && traffic.driver->steps() >= StepsToBeSure(profiler, traffic)) break;
      if (os::FromSeconds(since_look.Seconds()) < kLookEvery) continue;
    } else {
      server_.progress().Pause(kLookEvery);
      server_.Check();
      if (since_alive.Seconds() > kAskWhetherAliveEveryS) {
        if (server_.IsGone()) throw EnvironmentError("the server went away during the capture. See its log.");
        since_alive = {};
      }
    }
    since_look = {};
    task.Update(-1, fmt::format("({:.0f} s)", running.Seconds()));
    if (options_.duration_s > 0 && running.Seconds() >= options_.duration_s) break;
    if (options_.until_enter && options_.until_enter()) break;
    if (profiler.num_steps == 0) continue;

    if (!watch.HasBegun()) since_first_file = {};
    watch.Scan();
    if (watch.AllHaveBegun() || (watch.HasBegun() && since_first_file.Seconds() > kOtherRanksFollowS)) break;
    if (running.Seconds() > options_.capture_timeout_s) {
      journal_.Warn(
          {"few_steps", fmt::format("the capture of {} had not ended after {} s, so it was stopped and may hold "
                                    "fewer. Steps need traffic; --capture-timeout waits longer.",
                                    FormatCount(profiler.num_steps, "step"), options_.capture_timeout_s)});
      break;
    }
  }
  watch.Scan();
}

void Recorder::AwaitFiles(TraceWatch& watch, const ProfilerOptions& profiler, bool export_is_over) {
  const os::Stopwatch waiting;
  os::Stopwatch since_alive;
  ProgressTask task(server_.progress(), "Waiting for traces");
  for (;; server_.progress().Pause(kLookEvery)) {
    watch.Scan();
    watch.Verify();
    const double quiet_s = std::min(watch.SecondsSinceChange(), waiting.Seconds());
    const bool late = export_is_over || watch.WholeTraces() > (profiler.by_stage ? watch.ExpectedRanks() : 0);
    const double patience_s = options_.trace_timeout_s.value_or(late ? kQuietAfterExportS : kQuietDuringExportS);
    // Where we cannot tell what else to expect, silence has to tell.
    const bool more_may_come = watch.ExpectedRanks() == 0 || profiler.merge;
    if (watch.IsComplete() && (!more_may_come || quiet_s > std::min(kOtherRanksFollowS, patience_s))) return;
    if (quiet_s > patience_s) return;
    server_.Check();
    if (since_alive.Seconds() > kAskWhetherAliveEveryS && !watch.IsComplete()) {
      if (server_.IsGone())
        throw EnvironmentError(fmt::format("the server went away: {}. See its log.", watch.Shortfall()));
      since_alive = {};
    }
    task.Update(-1, fmt::format("({:.0f} s) {}", waiting.Seconds(), watch.Shortfall()));
  }
}

void Recorder::Judge(Capture& capture, const TraceWatch& watch, const net::Response& stop) {
  if (watch.IsComplete()) return;
  const std::filesystem::path arrival = ArrivalFolder(capture);
  std::string problem = fmt::format("{} in {}.", watch.Shortfall(), arrival.string());
  const std::int64_t free = FreeBytes(arrival);
  if (free >= 0 && free < kFullDiskBytes) {
    problem += " The disk is full: free some space, or choose another with --output-dir.";
  } else if (!watch.Files().empty()) {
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
  if (watch.WholeTraces() == 0) throw EnvironmentError(problem);
  if (ranks_.nodes() > 1 && watch.WholeTraces() * ranks_.nodes() >= watch.ExpectedRanks()) {
    journal_.Warn(
        {"missing_ranks", fmt::format("{}: other nodes write to their own disks. Copy their files here, or use a "
                                      "shared --output-dir.",
                                      watch.Shortfall())});
  } else {
    journal_.Warn({"missing_ranks", problem});
    capture.problem = problem;
  }
}

void Recorder::Collect(Capture& capture, TraceWatch& watch) {
  std::error_code ignored;
  std::filesystem::remove_all(capture.folder / kScratchName, ignored);
  watch.Scan();
  watch.Scan();
  watch.Verify();
  for (const auto& [path, file] : watch.Files()) {
    const std::filesystem::path ours = capture.folder / path.filename();
    if (fixed_.is_ours) {
      Duplicate(path, ours);  // It may be on another file system.
      std::filesystem::remove(path);
    } else if (!fixed_.local.empty()) {
      if (!file.is_trace) continue;
      Duplicate(path, ours);
    }
    if (file.rank && file.IsWhole()) {
      capture.traces.push_back(ours);
    } else if (path.extension() != ".jsonl" && path.extension() != ".csv") {
      capture.other_files.push_back(ours);
    }
  }
}

}  // namespace stepscope::profile
