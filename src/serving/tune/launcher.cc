#include "serving/tune/launcher.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "base/os/kernel_files.h"
#include "knowledge/engines/server_traits.h"
#include "serving/accuracy/evaluation_report.h"
#include "serving/bench/bench_formats.h"
#include "serving/profile/launched_server.h"
#include "serving/profile/port_checker.h"
#include "serving/profile/rank_layout.h"
#include "serving/server/launch_plan.h"
#include "serving/server/server_describer.h"
#include "serving/tune/advice.h"
#include "serving/tune/launch_script.h"
#include "serving/tune/loads.h"
#include "serving/tune/rejections.h"
#include "serving/tune/symptoms.h"

namespace stepscope::tune {
namespace {

// A candidate times out after these multiples of the baseline's time, plus some seconds. It has then hung, or is too
// slow to win.
constexpr double kStartTimeoutFactor = 8, kRunTimeoutFactor = 5, kSpareSeconds = 10;
constexpr double kSecondsToWriteTraces = 300;
constexpr double kPortTimeoutS = 60, kMemoryTimeoutS = 60, kMemorySlackBytes = 512e6;
constexpr int kMaxAtOnce = 1024;

double SlowestSecondsPerRequest(const Launch& launch) {
  double slowest = 0;
  for (const Measurement& each : launch.runs)
    slowest = std::max(slowest, each.run.duration_s.value_or(0) / each.requests());
  return slowest;
}

}  // namespace

// Runs one server from its start to its stop.
class Launcher::ServerSession {
 public:
  ServerSession(Launcher& owner, const LaunchTask& task, Launch& launch)
      : owner_(owner),
        options_(owner.options_),
        task_(task),
        launch_(launch),
        detects_symptoms_(options_.vary.empty() && options_.tries.empty()),
        server_(server::ConnectionTo(task.command, options_.connection), owner.progress_,
                server::MakeRelaunchable(task.command)) {}

  void Run() {
    if (server_.admin_key().empty()) server_.SetAdminKey(server::ChooseAdminKey(server_.engine()));
    // The admin key is needed to flush the prefix cache.
    const server::LaunchPlan plan =
        server::PlanLaunch(*server_.launch_command(), server_.engine(),
                           {.metrics = detects_symptoms_,
                            .request_timing = detects_symptoms_,
                            .unbuffered_output = true,
                            .profiler = server::ProfilerNeeds{.admin_key = server_.admin_key()},
                            .stopped_by_signal = true});
    profile::LaunchedServer process(plan.command, os::FromSeconds(options_.shutdown_timeout_s),
                                    task_.folder / "server.log", server_.redactor());
    server_.set_watch(process.Watch());
    try {
      Start(process, plan);
      if (launch_.status == Status::kOk) RunBenchmarks();
      if (launch_.status == Status::kOk && task_.check_from && launch_.best()->score >= *task_.check_from)
        CheckAccuracyAndStability();
      server_.Check();
      process.RequireOwnPort(server_.address());
    } catch (const Error& error) {
      // These are not the candidate's fault. An input error on the baseline's first launch keeps its exit status.
      const bool ends_search = dynamic_cast<const Cancelled*>(&error) != nullptr ||
                               dynamic_cast<const profile::PortConflictError*>(&error) != nullptr ||
                               dynamic_cast<const FlagsNotPassed*>(&error) != nullptr ||
                               (task_.baseline == nullptr && error.status() != ExitStatus::kEnvironment);
      if (ends_search) throw;
      Reject(Status::kFailed, server_.redactor().Text(failure_prefix_ + process.StopAfter(error)));
    }
    if (!process.Stop())
      throw EnvironmentError(
          "some server processes could not be killed and would disturb the next launch. Find them with ps.");
    launch_.logged = ValuesInLog(os::ReadText(task_.folder / "server.log"), server_.engine());
  }

 private:
  void Reject(Status status, std::string problem) {
    if (problem.empty() || launch_.status != Status::kOk) return;
    launch_.status = status;
    launch_.problem = std::move(problem);
  }

  std::optional<double> TimeoutFromBaseline(double times, double Launch::*seconds) const {
    if (task_.baseline == nullptr) return std::nullopt;
    return times * task_.baseline->*seconds + 2 * kSpareSeconds;
  }

  std::optional<double> TimeoutForRequests(double requests) const {
    if (task_.baseline == nullptr) return std::nullopt;
    const double each = std::max({SlowestSecondsPerRequest(*task_.baseline), SlowestSecondsPerRequest(launch_),
                                  task_.reference == nullptr ? 0 : SlowestSecondsPerRequest(*task_.reference)});
    return kRunTimeoutFactor * each * requests + kSpareSeconds;
  }

  void Start(profile::LaunchedServer& process, const server::LaunchPlan& plan) {
    const os::Stopwatch starting;
    owner_.RunWithTimeout(options_.connection.ready_timeout_s
                              ? std::nullopt
                              : TimeoutFromBaseline(kStartTimeoutFactor, &Launch::start_seconds),
                          "it was not ready (--ready-timeout allows more time)",
                          [&] { process.WaitUntilReady(server_, plan.optional_flags); });
    launch_.start_seconds = starting.Seconds();
    launch_.engine = server_.engine().id;
    launch_.info = server_.info();
    launch_.gpus = profile::RankLayout(server_).count();
    launch_.context = server_.Context();
    if (!server::LaunchCommand(task_.command).names_engine()) CheckScript(plan.command);
    if (task_.reference == nullptr) return;
    Reject(Status::kFailed, DetectShorterContext(task_.baseline_context, launch_.context));
    if (launch_.purpose == Purpose::kSearch) {
      Reject(Status::kNoEffect,
             DetectIgnoredFlags(task_.reference->SettingsFor(server_.engine()), launch_.SettingsFor(server_.engine())));
    }
  }

  void CheckScript(const os::Command& command) {
    const LaunchScript script(command, server_.engine(), server_.address().port, server_.redactor());
    launch_.script_words = script.own_words();
    if (!script.shows_server()) {
      launch_.warnings.push_back({"flags_not_checked",
                                  "the server's own process was not found, so it is not known whether the launch "
                                  "script passes flags on to it. Give the server's own command to be sure."});
    } else if (task_.reference != nullptr && launch_.purpose == Purpose::kSearch) {
      script.RequireFlags(task_.change, task_.reference->script_words);
      Reject(Status::kNoEffect, script.FindLostVariable(task_.change, task_.reference->script_words));
    }
  }

  void RunBenchmarks() {
    bench::BenchOptions load = owner_.LoadFor(launch_);
    load.output_file = task_.folder / "bench.jsonl";
    // Generated prompts are new in each run, so only prompts from a file need an empty cache.
    load.flush_cache |=
        !load.dataset.IsGenerated() && !load.dataset.IsReplay() && !server_.engine().server.routes.flush_cache.empty();
    benchmark_.emplace(load);
    owner_.RunWithTimeout(TimeoutForRequests(2), "it answered no request", [&] {
      benchmark_->Start(server_, task_.folder, /*always_csv=*/false,
                        [&](const Warning& warning) { launch_.warnings.push_back(warning); });
    });
    if (task_.points.empty() && owner_.searches_load_) {
      const int limit = std::max(1, benchmark_->dataset().options().num_prompts / 2);
      SearchConcurrency(task_.first_concurrency, limit, [&](int concurrency) { return MeasureAt({concurrency}); });
    } else {
      for (const bench::Point point : task_.points.empty() ? benchmark_->points() : task_.points) MeasureAt(point);
    }
    if (detects_symptoms_ && launch_.purpose == Purpose::kSearch)
      launch_.advice = AdviceOfRuns(benchmark_->result().runs, launch_.best()->point());
    if (std::ranges::count(launch_.warnings, "cache_misses", &Warning::code) > 0)
      launch_.symptoms.insert(engines::Symptom::kCacheMisses);
    if (task_.reference != nullptr) Reject(Status::kFailed, DetectLessWork(*task_.reference, launch_));
  }

  // Reads the log only once, since it grows with every run.
  const deployment::Server& Description() {
    if (description_) return *description_;
    const ServerSettings settings = launch_.SettingsFor(server_.engine());
    server::ServerDescriber describer(server::LaunchCommand(settings.command(), &server_.engine()), launch_.info);
    const std::string log = os::ReadText(task_.folder / "server.log");
    for (const std::string_view line : Split(log, '\n')) describer.AddLogLine(line);
    return description_.emplace(describer.Describe());
  }

  double MeasureAt(bench::Point point) {
    benchmark_->dataset().LimitPrompts(owner_.PromptsAt(point));
    const auto requests = static_cast<double>(benchmark_->dataset().requests());
    const int at_once = std::min(point.concurrency, benchmark_->dataset().options().num_prompts);
    const std::optional<double> timeout = TimeoutForRequests(requests + at_once);
    owner_.RunWithTimeout(timeout, "it hung or is far slower: the benchmark had not finished", [&] {
      benchmark_->Prepare(at_once);
      benchmark_->SetDescription(Description());
      std::optional<SymptomDetector> detector;
      if (detects_symptoms_ && launch_.purpose == Purpose::kSearch) detector.emplace(server_, Description());
      const bench::BenchRun& run = benchmark_->Measure(point);
      if (detector) detector->Finish(run, owner_.objective_, launch_.symptoms);
    });
    Json fields = bench::ToJson(benchmark_->result().runs.back());
    for (const char* key : {"server_info", "findings", "notes", "warnings"}) fields.erase(key);
    for (const char* key : {"slowest", "culprits"}) fields["requests"].erase(key);
    Measurement measured(std::move(fields));
    const std::optional<double> value = owner_.objective_.ValueOf(measured.run, launch_.gpus);
    if (!value) {
      throw InputError(
          fmt::format("{} is not known: it needs streamed replies of several tokens, and the server's token counts. "
                      "Choose another --objective, such as request_throughput.",
                      owner_.objective_.field()));
    }
    measured.value = *value;
    measured.score = owner_.objective_.Score(*value);
    return launch_.runs.emplace_back(std::move(measured)).score;
  }

  // Checks the accuracy of a possible winner, and that it survives the longest prompt at its peak concurrency.
  void CheckAccuracyAndStability() {
    launch_.checked = true;
    if (owner_.evaluation_ && !server_.engine().server.generation.beam_search) CheckAccuracy();
    // If ordinary requests already fail, a failure of the longest prompt would prove nothing.
    if (launch_.status != Status::kOk || task_.reference == nullptr || launch_.best()->failed() > 0) return;
    const results::Run& best = launch_.best()->run;
    const auto at_once = static_cast<int>(std::clamp<std::int64_t>(best.peak_requests.value_or(1), 1, kMaxAtOnce));
    failure_prefix_ = fmt::format("with {} of the longest prompt at once, ", at_once);
    std::vector<load::Prompt> prompts(at_once);
    for (load::Prompt& prompt : prompts) prompt = benchmark_->dataset().LongestPrompt();
    const double mean_length = best.input_tokens.value_or(0) + best.output_tokens.value_or(0);
    const std::size_t tokens = prompts[0].token_ids.size() + prompts[0].text.size() / load::kBytesPerToken;
    const double longest = static_cast<double>(tokens) + prompts[0].max_tokens;
    load::Driver driver(benchmark_->client(), load::MakePromptSource(std::move(prompts)), {});
    const double requests = 2 * at_once * std::max(1.0, longest / std::max(mean_length, 1.0));
    owner_.RunWithTimeout(TimeoutForRequests(requests), "it hung", [&] {
      const ProgressTask sending(owner_.progress_, "Sending the longest prompt at full load");
      while (driver.Advance()) {
      }
    });
    if (const requests::Record* failure = driver.last_failure())
      throw EnvironmentError("a request failed: " + failure->error);
  }

  void CheckAccuracy() {
    const os::Stopwatch answering;
    accuracy::EvaluationResult result;
    owner_.RunWithTimeout(TimeoutFromBaseline(kRunTimeoutFactor, &Launch::accuracy_seconds),
                          "it had not answered the questions",
                          [&] { result = owner_.evaluation_->Run(server_, options_.bench.client.backend); });
    launch_.accuracy_seconds = answering.Seconds();
    WriteFileAtomically(task_.folder / "accuracy.json", DumpJson(ToJson(result)) + '\n');
    for (const auto& answer : result.answers) launch_.answers += answer.IsCorrect() ? '1' : '0';
    if (task_.baseline != nullptr)
      Reject(Status::kRejectedAccuracy, DetectLostAccuracy(task_.baseline->answers, launch_.answers));
    if (result.Passed()) return;
    const std::string problem = accuracy::Describe(result) + " is below --min-accuracy.";
    if (task_.baseline == nullptr) throw Error(ExitStatus::kGateFailed, "the baseline's " + problem);
    Reject(Status::kRejectedAccuracy, problem);
  }

  Launcher& owner_;
  const TuneOptions& options_;
  const LaunchTask& task_;
  Launch& launch_;
  const bool detects_symptoms_;
  server::Server server_;
  std::optional<bench::Benchmark> benchmark_;
  std::optional<deployment::Server> description_;
  std::string failure_prefix_;  // Says what was being tested when the server failed.
};

Launcher::Launcher(const TuneOptions& options, const Objective& objective, const Dependencies& dependencies,
                   Progress& progress, std::function<double()> seconds_left)
    : options_(options),
      objective_(objective),
      dependencies_(dependencies),
      progress_(progress),
      seconds_left_(std::move(seconds_left)) {
  const bench::BenchOptions& load = options.bench;
  const workload::Dataset dataset(load.dataset);
  const bool is_paced = dataset.is_timed() || load.ramp;
  searches_load_ = objective.is_goodput() && load.concurrencies.empty() && load.rates.empty() && !is_paced;
  sizes_runs_ = options.sizes_runs && !is_paced && load.dataset.Name() != workload::DatasetName::kSharedPrefix;
  if (options.evaluation) evaluation_.emplace(*options.evaluation, progress);
}

int Launcher::PromptsAt(bench::Point point) const { return sizes_runs_ ? PromptsFor(point) : 0; }

bench::BenchOptions Launcher::LoadFor(const Launch& launch) const {
  bench::BenchOptions load = options_.bench;
  load.dataset.text_salt = launch.number;  // A prefix cache on disk outlives its server, so each launch gets new text.
  load.saved = {};
  return load;
}

void Launcher::RunWithTimeout(std::optional<double> seconds, std::string_view what, const std::function<void()>& work) {
  const double left = seconds_left_();
  const Deadline deadline(progress_, os::FromSeconds(std::min(left, seconds.value_or(left))));
  try {
    work();
  } catch (const TimedOut&) {
    if (seconds.value_or(left) >= left) throw OutOfTime();
    throw EnvironmentError(fmt::format("{} after {}, several times what the baseline took.", what,
                                       FormatLongDuration(Scaled(kSecond, *seconds))));
  }
}

void Launcher::Measure(const LaunchTask& task, Launch& launch) { ServerSession(*this, task, launch).Run(); }

void Launcher::Profile(const LaunchTask& task, Launch& launch) {
  const bench::Point point = task.points.front();
  profile::ProfileOptions options{.connection = options_.connection,
                                  .command = server::MakeRelaunchable(task.command),
                                  .traffic = profile::TrafficKind::kBench,
                                  .bench = LoadFor(launch),
                                  .output_dir = task.folder,
                                  .path_maps = options_.path_maps,
                                  .shutdown_timeout_s = options_.shutdown_timeout_s};
  options.bench.concurrencies.assign(point.concurrency > 0 ? 1 : 0, point.concurrency);
  options.bench.rates.assign(point.rate > 0 ? 1 : 0, point.rate);
  options.bench.output_file.clear();
  if (const int prompts = PromptsAt(point); prompts > 0) {
    options.bench.dataset.num_prompts = std::min(prompts, options.bench.dataset.num_prompts);
    options.bench.dataset.replay.whole_file = false;
  }
  try {
    profile::Profile profile;
    RunWithTimeout(kRunTimeoutFactor * task.baseline->seconds + kSecondsToWriteTraces, "the profile had not ended",
                   [&] { profile = profile::RunProfile(options, dependencies_.formats, progress_); });
    launch.profile = profile.folder.filename();
    if (!profile.problem.empty()) throw EnvironmentError(profile.problem);
    launch.advice = dependencies_.analyse_profile(profile);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    if (seconds_left_() <= 0) throw OutOfTime();
    launch.status = Status::kFailed;
    launch.problem = error.what();
  }
}

void Launcher::AwaitFreeMachine(const std::vector<std::string>& command, bool is_first) {
  const net::Url address = net::ParseUrl(server::ConnectionTo(command, options_.connection).url);
  const ProgressTask waiting_task(progress_, "Waiting for the previous server to release its port and GPU memory");
  const auto await = [&](double timeout_s, const auto& is_free) {
    const os::Stopwatch waiting;
    while (!is_free()) {
      if (is_first || waiting.Seconds() > timeout_s) return false;
      RunWithTimeout(std::nullopt, "", [&] { progress_.Pause(std::chrono::milliseconds(200)); });
    }
    return true;
  };
  if (!await(kPortTimeoutS, [&] { return !net::PortIsTaken(address); })) {
    throw EnvironmentError(
        fmt::format("port {} is {}.", address.port,
                    is_first ? "already in use. Stop that server, or give this one another --port"
                             : "still in use after the last server was stopped. Look for its process or container"));
  }
  if (!idle_gpu_memory_) idle_gpu_memory_ = dependencies_.gpu_memory_used();
  if (!await(kMemoryTimeoutS,
             [&] { return dependencies_.gpu_memory_used() <= *idle_gpu_memory_ + kMemorySlackBytes; })) {
    progress_.Warn("more GPU memory is in use than before the search. Another program may be disturbing the trials.");
    idle_gpu_memory_.reset();
  }
}

}  // namespace stepscope::tune
