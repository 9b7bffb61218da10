#include "monitor/observer/run.h"

#include <fmt/format.h>
#include <sys/random.h>
#include <unistd.h>

#include <cstdlib>
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/net/url.h"
#include "base/os/tool.h"
#include "knowledge/catalog/catalog.h"
#include "monitor/history/folder.h"
#include "monitor/observer/observer.h"
#include "monitor/observer/profiling.h"
#include "monitor/sensors/host_sensor.h"
#include "monitor/snapshot/injection.h"
#include "monitor/supervisor/supervisor.h"
#include "serving/server/launch_plan.h"

namespace stepscope::observer {
namespace {

void SetTag(metrics::Tags& tags, const std::string& key, const std::string& value) {
  std::erase_if(tags, [&](const auto& tag) { return tag.first == key; });
  tags.emplace_back(key, value);
}

metrics::Tags MakeContext(const secrets::Redactor& redactor) {
  auto instance = static_cast<std::uint64_t>(metrics::Now());
  [[maybe_unused]] const ssize_t filled = getrandom(&instance, sizeof instance, GRND_NONBLOCK);
  metrics::Tags context = metrics::With(sensors::WhereWeRun(), "instance.id", fmt::format("{:016x}", instance));
  for (const std::string_view prefix : {"GRAPHSIGNAL_TAG_", "STEPSCOPE_TAG_"}) {
    for (char** entry = environ; *entry; ++entry) {
      const std::string_view text = *entry;
      const std::size_t equals = text.find('=');
      if (!text.starts_with(prefix) || equals == text.npos || equals == prefix.size()) continue;
      const std::string name = ValidUtf8(Lower(text.substr(prefix.size(), equals - prefix.size())));
      SetTag(context, name, ValidUtf8(redactor.Field(name, text.substr(equals + 1))));
    }
  }
  return context;
}

void SetUpExport(Setup& setup) {
  const auto pairs = [](const char* variable) {
    return otlp::ParseKeyValues(std::getenv(variable) ? std::getenv(variable) : "");
  };
  const metrics::Tags headers = pairs("OTEL_EXPORTER_OTLP_HEADERS");
  for (const auto& [name, value] : headers) setup.redactor.Learn(value);
  metrics::Tags resource = setup.context;
  const std::string& engine = setup.plan.description->id;
  SetTag(resource, "service.name", engine.empty() ? "stepscope" : engine);
  SetTag(resource, "service.instance.id", std::string(metrics::TagValue(setup.context, "instance.id")));
  for (const auto& [key, value] : pairs("OTEL_RESOURCE_ATTRIBUTES"))
    SetTag(resource, key, setup.redactor.Field(key, value));
  if (const char* name = std::getenv("OTEL_SERVICE_NAME")) SetTag(resource, "service.name", ValidUtf8(name));
  setup.exporter.emplace(setup.options.otlp_endpoint, headers, std::move(resource));
  setup.sources["otlp"] = {SourceState::kWaiting, "nothing has been sent yet"};
}

// Returns the variables for the engine. Never fails: the engine runs without us if need be.
metrics::Tags SetUpInjection(Setup& setup, const Profiling& profiling, Progress& progress) {
  const RunOptions& options = setup.options;
  const std::string why_off = options.no_inject ? "--no-inject was given" : profiling.why_not_injected;
  if (!why_off.empty()) {
    setup.sources["cuda"] = setup.sources["rocm"] = {SourceState::kOff, why_off};
    return {};
  }
  snapshot::Injection injection;
  try {
    setup.folder = std::make_unique<snapshot::Folder>();
    injection = snapshot::PlanInjection(snapshot::FindLibrary(),
                                        {setup.folder->path(), options.graph_trace(), options.rocm_kernel_trace});
  } catch (const Error& error) {
    injection.notes = {error.what()};
  }
  const SourceStatus missing{SourceState::kMissing, Join(injection.notes, " ")};
  setup.sources["cuda"] =
      injection.cuda ? SourceStatus{SourceState::kWaiting, "no process of the engine has started CUDA"} : missing;
  setup.sources["rocm"] =
      injection.rocm ? SourceStatus{SourceState::kWaiting, "no process of the engine has started ROCm"} : missing;
  if (progress.interactive()) {
    for (const std::string& note : injection.notes) progress.Warn(note);
  }
  return injection.variables;
}

Nanos ParseInterval(const std::string& text, const std::string& flag) {
  const Nanos interval = ParseDuration(text, flag);
  if (interval < 50 * kMillisecond || interval > 60 * kSecond) throw InputError(flag + " must be from 50ms to 1m.");
  return interval;
}

void SetUpRecording(Setup& setup, const std::vector<std::string>& command) {
  const RunOptions& options = setup.options;
  setup.stall_after_ns = ParseDuration(options.stall_after, "--stall-after");
  if (setup.stall_after_ns < setup.interval_ns && options.stall_after != RunOptions().stall_after)
    throw InputError("--stall-after is shorter than --interval, so no reading could show a stall. Raise it.");
  if (!options.no_history) {
    const std::filesystem::path folder = options.history_dir.empty()
                                             ? history::UsualFolder()
                                             : absolute(std::filesystem::path(options.history_dir)).lexically_normal();
    setup.history_folder = folder.has_filename() ? folder : folder.parent_path();
  }
  setup.sources["history"] = options.no_history ? SourceStatus{SourceState::kOff, "--no-history was given"}
                             : setup.history_folder.empty()
                                 ? SourceStatus{SourceState::kMissing, "there is no home folder. Give --history-dir."}
                                 : SourceStatus{SourceState::kOk};
  setup.command = server::ShellLine(setup.redactor.CommandLine(command));
  if (!options.capture_on_incident) return;
  const server::LaunchLine line(command);
  if (setup.history_folder.empty())
    throw InputError(
        "--capture-on-incident keeps its traces in the history. Give it a --history-dir, and no --no-history.");
  if (line.Url().empty())
    throw InputError("--capture-on-incident needs a command that names the engine, or its --port.");
  setup.capture.words = {os::OwnProgram(),     "profile", "--url",           line.Url(),          "--insecure",
                         "--profile-workload", "none",    "--no-with-stack", "--capture-timeout", "60"};
  if (const std::string key = line.ApiKey(); !key.empty()) setup.capture.environment["OPENAI_API_KEY"] = key;
}

// Finds every mistake in the flags now, rather than on the third day.
Setup Prepare(const RunOptions& options, const std::vector<std::string>& command) {
  if (command.empty())
    throw InputError("there is no command to run. Give it after --, as in: stepscope run -- sglang serve MODEL");
  if (command[0].starts_with('-')) throw InputError(command[0] + " is not a flag of `stepscope run`. See --help.");
  Setup setup{.options = options,
              .plan = PlanWatch(command, options),
              .start_ns = metrics::Now(),
              .interval_ns = ParseInterval(options.interval, "--interval"),
              .otlp_interval_ns = ParseInterval(options.otlp_interval, "--otlp-interval"),
              .loopback = endpoint::IsLoopbackHost(options.listen_host),
              .token = Variable("LISTEN_TOKEN")};
  if (options.linger) setup.linger_ns = options.linger->empty() ? -1 : ParseDuration(*options.linger, "--linger");
  if (!setup.loopback && setup.token.empty()) {
    throw InputError(fmt::format(
        "--listen-host {} can be reached from other machines, so it needs a token. Set STEPSCOPE_LISTEN_TOKEN.",
        options.listen_host));
  }
  if (!options.catalogs.empty()) catalog::Catalog::Load({options.catalogs.begin(), options.catalogs.end()});
  if (!options.state_file.empty()) const AtomicFile trial(options.state_file);
  if (!setup.plan.metrics_url.empty() && setup.plan.unix_socket.empty() &&
      net::ParseUrl(setup.plan.metrics_url).port == options.listen_port) {
    throw InputError(fmt::format("port {} is the engine's. Choose another --listen-port.", options.listen_port));
  }
  setup.redactor.LearnFromCommandLine(command);
  setup.redactor.LearnFromCommandLine(server::LaunchLine(command).config_flags());
  for (const std::string& key : setup.plan.file_keys) setup.redactor.Learn(key);
  setup.redactor.LearnFromEnvironment();
  setup.redactor.Learn(setup.token);
  setup.context = MakeContext(setup.redactor);
  setup.sources["engine_metrics"] = setup.plan.metrics_url.empty()
                                        ? SourceStatus{SourceState::kOff, setup.plan.no_metrics_reason}
                                        : SourceStatus{SourceState::kWaiting, "the page has not been read yet"};
  SetUpRecording(setup, command);
  if (!options.otlp_endpoint.empty()) SetUpExport(setup);
  setup.listener = endpoint::Listen(options.listen_host, options.listen_port);
  return setup;
}

}  // namespace

void Run(const RunOptions& options, const std::vector<std::string>& command, Progress& progress) {
  supervisor::OpenMissingStreams();
  Setup setup = Prepare(options, command);
  const Profiling profiling = PlanProfiling(command, *setup.plan.description, options);
  setup.facts = profiling.facts;
  setup.redactor.Learn(setup.facts.admin_key);
  const server::LaunchPlan plan = server::PlanLaunch(
      command, *setup.plan.description,
      {.metrics = true, .profiler = profiling.needs, .variables = SetUpInjection(setup, profiling, progress)});
  if (progress.interactive() || options.listen_port == 0) {
    const bool usual = options.listen_host == RunOptions().listen_host && setup.listener.port == kDefaultPort;
    const std::string url = net::UrlOfListener(options.listen_host, setup.listener.port);
    progress.Note(fmt::format("serving {}/signals; watch it with: stepscope top{}", url, usual ? "" : " --url " + url));
  }
  if (!profiling.note.empty()) progress.Note(profiling.note);
  if (options.allow_profile) {
    for (const std::string& note : plan.notes) progress.Note(note);
  } else if (const server::LaunchLine line(command); !line.config_problem().empty()) {
    progress.Warn(line.config_problem());
  }
  const int status = supervisor::Supervise({.command = plan.command,
                                            .observe = [&](int events) { Observe(setup, events, progress); },
                                            .observer_only = {setup.listener.socket},
                                            .linger = setup.linger_ns.has_value()},
                                           progress);
  setup.folder.reset();
  rmdir(setup.facts.trace_folder.c_str());  // Unless traces are left in it.
  supervisor::ExitLike(status);
}

}  // namespace stepscope::observer
