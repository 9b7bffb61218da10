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
  metrics::Tags context = metrics::With(sensors::ReadHostTags(), "instance.id", fmt::format("{:016x}", instance));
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
  metrics::Tags resource = setup.state.context;
  const std::string& engine = setup.addresses.engine->id;
  SetTag(resource, "service.name", engine.empty() ? "stepscope" : engine);
  SetTag(resource, "service.instance.id", std::string(metrics::TagValue(setup.state.context, "instance.id")));
  for (const auto& [key, value] : pairs("OTEL_RESOURCE_ATTRIBUTES"))
    SetTag(resource, key, setup.redactor.Field(key, value));
  if (const char* name = std::getenv("OTEL_SERVICE_NAME")) SetTag(resource, "service.name", ValidUtf8(name));
  setup.exporter.emplace(setup.options.otlp_endpoint, headers, std::move(resource));
  setup.state.sources["otlp"] = {SourceState::kWaiting, "nothing has been sent yet"};
}

// Returns the engine's extra environment variables. It never fails, since the engine can run without the library.
metrics::Tags SetUpInjection(Setup& setup, const Profiling& profiling, Progress& progress) {
  const RunOptions& options = setup.options;
  const std::string why_off = options.no_inject ? "--no-inject was given" : profiling.why_not_injected;
  if (!why_off.empty()) {
    setup.state.sources["cuda"] = setup.state.sources["rocm"] = {SourceState::kOff, why_off};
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
  setup.state.sources["cuda"] =
      injection.cuda ? SourceStatus{SourceState::kWaiting, "no process of the engine has started CUDA"} : missing;
  setup.state.sources["rocm"] =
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

void SetUpHistory(Setup& setup, const server::LaunchCommand& line) {
  const RunOptions& options = setup.options;
  State& state = setup.state;
  if (options.no_history) {
    state.sources["history"] = {SourceState::kOff, "--no-history was given"};
  } else {
    const std::filesystem::path folder = options.history_dir.empty()
                                             ? history::DefaultFolder()
                                             : absolute(std::filesystem::path(options.history_dir)).lexically_normal();
    state.history_folder = folder.has_filename() ? folder : folder.parent_path();
    state.sources["history"] = folder.empty()
                                   ? SourceStatus{SourceState::kMissing, "there is no home folder. Give --history-dir."}
                                   : SourceStatus();
  }
  if (!options.capture_on_incident) return;
  if (setup.state.history_folder.empty())
    throw InputError(
        "--capture-on-incident keeps its traces in the history. Give --history-dir, and leave out --no-history.");
  if (line.Url().empty())
    throw InputError("--capture-on-incident needs a command that names the engine, or its --port.");
  setup.capture.words = {os::OwnProgram(),     "profile", "--url",           line.Url(),          "--insecure",
                         "--profile-workload", "none",    "--no-with-stack", "--capture-timeout", "60"};
  if (const std::string key = line.ApiKey(); !key.empty()) setup.capture.environment["OPENAI_API_KEY"] = key;
}

// Finds every mistake in the flags now, rather than days into the run.
void Prepare(Setup& setup, const std::vector<std::string>& command, const server::LaunchCommand& line) {
  const RunOptions& options = setup.options;
  const EngineAddresses& addresses = setup.addresses;
  State& state = setup.state;
  state.start_ns = metrics::Now();
  const bool can_ask = !addresses.health_urls.empty() || !addresses.metrics_url.empty();
  state.engine = {addresses.name, addresses.engine, 0, can_ask ? EngineState::kStarting : EngineState::kRunning};
  state.describer = server::ServerDescriber(line);
  state.stalls = rules::StallMonitor(ParseDuration(options.stall_after, "--stall-after"));
  if (state.stalls.threshold() < setup.interval_ns && options.stall_after != RunOptions().stall_after)
    throw InputError("--stall-after is shorter than --interval, so no sample could show a stall. Raise it.");
  if (options.linger) setup.linger_ns = options.linger->empty() ? -1 : ParseDuration(*options.linger, "--linger");
  if (!setup.loopback && setup.token.empty()) {
    throw InputError(fmt::format(
        "--listen-host {} can be reached from other machines, so it needs a token. Set STEPSCOPE_LISTEN_TOKEN.",
        options.listen_host));
  }
  if (!options.catalogs.empty()) catalog::Catalog::Load({options.catalogs.begin(), options.catalogs.end()});
  if (!options.state_file.empty()) const AtomicFile check_writable(options.state_file);
  if (!addresses.metrics_url.empty() && addresses.unix_socket.empty() &&
      net::ParseUrl(addresses.metrics_url).port == options.listen_port)
    throw InputError(fmt::format("the engine uses port {}. Choose another --listen-port.", options.listen_port));
  setup.redactor.LearnFromCommandLine(command);
  setup.redactor.LearnFromCommandLine(line.config_flags());
  for (const std::string& key : addresses.file_keys) setup.redactor.Learn(key);
  setup.redactor.LearnFromEnvironment();
  setup.redactor.Learn(setup.token);
  state.context = MakeContext(setup.redactor);
  state.sources["engine_metrics"] = {SourceState::kWaiting, "the engine has not been scraped yet"};
  if (addresses.metrics_url.empty()) state.sources["engine_metrics"] = {SourceState::kOff, addresses.no_metrics_reason};
  setup.run = {.host = std::string(metrics::TagValue(state.context, "host.name")),
               .engine = addresses.name,
               .command = server::ShellLine(setup.redactor.CommandLine(command)),
               .start_ns = state.start_ns};
  SetUpHistory(setup, line);
  if (!options.otlp_endpoint.empty()) SetUpExport(setup);
  setup.listener = endpoint::Listen(options.listen_host, options.listen_port);
}

}  // namespace

void Run(const RunOptions& options, const std::vector<std::string>& command, Progress& progress) {
  supervisor::OpenMissingStreams();
  if (command.empty())
    throw InputError("there is no command to run. Give it after --, as in: stepscope run -- sglang serve MODEL");
  if (command[0].starts_with('-')) throw InputError(command[0] + " is not a flag of `stepscope run`. See --help.");
  const server::LaunchCommand line(command);
  Setup setup{.options = options,
              .addresses = FindAddresses(line, options),
              .interval_ns = ParseInterval(options.interval, "--interval"),
              .otlp_interval_ns = ParseInterval(options.otlp_interval, "--otlp-interval"),
              .loopback = endpoint::IsLoopbackHost(options.listen_host),
              .token = Variable("LISTEN_TOKEN")};
  Prepare(setup, command, line);
  const Profiling profiling = PlanProfiling(command, line, options);
  setup.facts = profiling.facts;
  setup.redactor.Learn(setup.facts.admin_key);
  const server::LaunchPlan plan = server::PlanLaunch(
      line, *setup.addresses.engine,
      {.metrics = true, .profiler = profiling.needs, .variables = SetUpInjection(setup, profiling, progress)});
  if (progress.interactive() || options.listen_port == 0) {
    const bool is_default = options.listen_host == RunOptions().listen_host && setup.listener.port == kDefaultPort;
    const std::string url = net::UrlOfListener(options.listen_host, setup.listener.port);
    progress.Note(
        fmt::format("serving {}/signals; watch it with: stepscope top{}", url, is_default ? "" : " --url " + url));
  }
  if (!profiling.note.empty()) progress.Note(profiling.note);
  if (options.allow_profile) {
    for (const std::string& note : plan.notes) progress.Note(note);
  } else if (!line.config_problem().empty()) {
    progress.Warn(line.config_problem());
  }
  const int status = supervisor::Supervise({.command = plan.command,
                                            .observe = [&](int events) { Observe(setup, events, progress); },
                                            .observer_only = {setup.listener.socket},
                                            .linger = setup.linger_ns.has_value()},
                                           progress);
  setup.folder.reset();
  rmdir(setup.facts.trace_folder.c_str());  // This fails, as intended, if traces are left in it.
  supervisor::ExitLike(status);
}

}  // namespace stepscope::observer
