#include "monitor/observer/observer.h"

#include <fmt/format.h>
#include <malloc.h>
#include <poll.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <list>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/endpoint/server.h"
#include "base/net/transfer.h"
#include "base/net/url.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "base/os/process_tree.h"
#include "monitor/observer/engine_watch.h"
#include "monitor/observer/last_state.h"
#include "monitor/observer/recorder.h"
#include "monitor/observer/repeater.h"
#include "monitor/observer/sampler.h"
#include "monitor/observer/signals.h"
#include "monitor/otlp/payload.h"
#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "monitor/supervisor/events.h"
#include "serving/handover/lease_server.h"
#include "serving/server/launch_line.h"

namespace stepscope::observer {
namespace {

using supervisor::Event;

constexpr Nanos kBetweenWrites = 3 * kSecond, kHour = 3600 * kSecond;

std::string ExitAdvice(int wait_status) {
  if (!WIFSIGNALED(wait_status) || WTERMSIG(wait_status) != SIGKILL) return {};
  return "Unless an earlier error explains it, something outside killed it, such as the kernel for want of memory: see "
         "dmesg.";
}

class Observer {
 public:
  Observer(Setup& setup, int engine, Progress& progress) : setup_(setup), progress_(progress) {
    state_.start_ns = setup.start_ns;
    state_.context = setup.context;
    state_.engine = {setup.plan.name, setup.plan.description, engine,
                     setup.plan.health_urls.empty() && setup.plan.metrics_url.empty() ? EngineState::kRunning
                                                                                      : EngineState::kStarting};
    state_.sources = setup.sources;
    state_.stalls = StallWatch(setup.stall_after_ns);
    state_.history_folder = setup.history_folder;
    recorder_.emplace(state_, setup.redactor,
                      history::Run{.host = std::string(metrics::TagValue(setup.context, "host.name")),
                                   .engine = setup.plan.name,
                                   .command = setup.command,
                                   .start_ns = setup.start_ns},
                      setup.capture);
    state_.sources["console"] = {SourceState::kOk};
    state_.console = console::ConsoleReader(setup.redactor);
    const auto describe = [&setup](const std::vector<std::string>& words) {
      return server::ShellLine(setup.redactor.CommandLine(words));
    };
    sampler_.emplace(state_, describe, setup.folder.get(),
                     std::vector<std::filesystem::path>(setup.options.catalogs.begin(), setup.options.catalogs.end()));
  }

  void Run(int events) {
    StartCollecting();
    server_.emplace(setup_.listener,
                    endpoint::Service{[this](const endpoint::Request& request) { return Route(state_, request); },
                                      setup_.loopback,
                                      setup_.token,
                                      {"/health", "/ready"}});
    std::optional<Event> event;
    while ((event = supervisor::ReceiveEvent(events)) &&
           !(event->kind == Event::kExited || event->kind == Event::kStopped)) {
      event->kind == Event::kStopping ? NoteStopRequest() : ReadConsole(*event);
    }
    // Without an event the supervisor was killed, and the engine with it.
    const Event end = event.value_or(Event{Event::kExited, SIGKILL});
    Conclude(static_cast<int>(end.number), end.kind == Event::kStopped);
    const bool lingers = event && end.kind == Event::kExited && setup_.linger_ns;
    Report(lingers);
    // A reader may have locked the history for some seconds.
    if (history_task_ && !history_task_->Stop(5 * kSecond)) {
      progress_.Warn("the end of this run may be missing from the history in " + setup_.history_folder.string() +
                     ": another program has locked its database, or the disk does not answer.");
    }
    if (pusher_ && pusher_->Stop(4 * kSecond)) Push(std::chrono::seconds(2));
    pollfd supervisor{events, POLLIN};
    if (lingers)
      poll(&supervisor, 1,
           *setup_.linger_ns < 0 ? -1 : static_cast<int>(std::min<Nanos>(*setup_.linger_ns / kMillisecond, INT32_MAX)));
  }

 private:
  // A job that fails says so in its source's place, and tries again.
  Repeater& Repeat(const char* source, Nanos interval, std::function<Nanos()> job) {
    return repeaters_.emplace_back(interval, [this, source, job = std::move(job)]() -> Nanos {
      try {
        return job();
      } catch (const std::exception& error) {
        SetSource(source, {SourceState::kMissing, error.what()});
        return 10 * kSecond;
      }
    });
  }

  void SetSource(const std::string& source, SourceStatus status) {
    status.reason = setup_.redactor.Text(status.reason);
    const std::lock_guard lock(state_.mutex);
    state_.sources[source] = std::move(status);
  }

  void Take(const char* source, metrics::Origin origin, const sensors::Report& report) {
    const std::lock_guard lock(state_.mutex);
    if (state_.end_ns == 0) state_.Take(source, origin, report, metrics::Now());
  }

  // Which of two default ports the engine has taken shows in /proc.
  std::string AtItsPort(const std::string& url) {
    const WatchPlan& plan = setup_.plan;
    if (plan.other_port == 0) return url;
    if (port_ == 0) {
      const std::set<int> pids = os::ProcessTree(state_.engine.pid).Refresh();
      for (const int port : {plan.port, plan.other_port}) {
        if (!os::ListenersAmong(pids, port).empty()) port_ = port;
      }
    }
    return port_ == 0 ? url : Replaced(url, fmt::format(":{}/", plan.port), fmt::format(":{}/", port_.load()));
  }

  Fetch Fetcher(std::string key) {
    return [this, key = std::move(key)](const std::string& url) {
      // The server is our own child. Its certificate is for its public name, not for the address that we reach it by.
      net::Request request{.url = AtItsPort(url),
                           .timeout = std::chrono::seconds(5),
                           .max_bytes = 16 << 20,
                           .tls = {.insecure = true},
                           .unix_socket = setup_.plan.unix_socket};
      if (!key.empty()) request.headers.push_back("Authorization: Bearer " + key);
      return net::Send(std::move(request));
    };
  }

  SystemView ViewOfSystem() {
    if (!setup_.plan.unix_socket.empty())
      return {.processes = [](const std::set<int>& pids, bool) { return ReadProcessStates(pids, 0); }};
    const auto port = [this, planned = net::ParseUrl(setup_.plan.server_url).port] {
      return port_ != 0 ? port_.load() : planned;
    };
    return {[port] { return ReadConnections(port()); },
            [port](const std::set<int>& pids, bool with_listeners) {
              return ReadProcessStates(pids, with_listeners ? port() : 0);
            }};
  }

  void Tick(Nanos now) {
    sampler_->Tick(now);
    const std::lock_guard lock(state_.mutex);
    if (std::ranges::any_of(state_.incidents, std::logical_not(), &Incident::shown)) evidence_task_->Hurry();
  }

  void StartCollecting() {
    const WatchPlan& plan = setup_.plan;
    const Nanos interval = setup_.interval_ns;
    if (!plan.metrics_url.empty() || !plan.health_urls.empty() || setup_.exporter) net::InitialiseCurl();
    if (!setup_.history_folder.empty()) {
      history_task_ = &Repeat("history", kBetweenWrites, [this] {
        SetSource("history", recorder_->WriteHistory(progress_));
        return 0;
      });
    }
    evidence_task_ = &Repeat("evidence", kHour, [this] {
      recorder_->TakeEvidence();
      if (history_task_ != nullptr) history_task_->Hurry();
      return 0;
    });
    ticker_ = &Repeat("monitor", interval, [this] { return Tick(metrics::Now()), 0; });
    Repeat("processes", interval, [this] {
      sampler_->ReadSystem(metrics::Now());
      malloc_trim(0);  // Reading a large page leaves megabytes free in the middle of the heap.
      return 0;
    });
    Repeat("nvml", interval, [this] {
      std::unique_lock lock(state_.mutex);
      const std::set<int> pids = state_.pids;
      lock.unlock();
      Take("nvml", metrics::Origin::kNvml, nvml_.Read(pids, metrics::Now()));
      return 0;
    });
    Repeat("amd", interval, [this] {
      const sensors::Report report = sensors::ReadAmdGpus();
      Take("amd", metrics::Origin::kAmd, report);
      return report.resources.empty() ? 60 * kSecond : 0;
    });
    if (!plan.metrics_url.empty()) {
      scraper_.emplace(plan, Fetcher(plan.api_key), setup_.redactor, ViewOfSystem());
      Repeat("engine_metrics", interval, [this] { return scraper_->Scrape(state_, metrics::Now()); });
      pause_probe_.emplace(plan, Fetcher(""));
      Repeat("stalls", std::min(interval, kSecond), [this] { return pause_probe_->Probe(state_, metrics::Now()), 0; });
    }
    if (!plan.health_urls.empty()) {
      health_.emplace(plan, Fetcher(""));
      Repeat("health", interval, [this] { return health_->Probe(state_, metrics::Now()); });
    }
    if (setup_.exporter)
      pusher_ = &Repeat("otlp", setup_.otlp_interval_ns, [this] { return Push(std::chrono::seconds(3)); });
    try {
      const auto tell = [this](bool) { return handover::ToLine(Facts()); };
      facts_server_.emplace(state_.engine.pid, plan.port, tell, os::RuntimeFolder(), handover::kFactsEnding);
      lease_server_.emplace(state_.engine.pid, plan.port, [this](bool yield) { return MakeWayForCapture(yield); });
    } catch (const Error& error) {
      SetSource("handover",
                {SourceState::kMissing, std::string("`stepscope profile` cannot borrow CUPTI: ") + error.what()});
    }
  }

  handover::WrapperFacts Facts() {
    handover::WrapperFacts facts = setup_.facts;
    const std::lock_guard lock(state_.mutex);
    facts.hides_graph_kernels =
        setup_.options.graph_trace() == snapshot::GraphTrace::kGraph &&
        std::ranges::any_of(state_.gpu_processes, [](const GpuProcess& process) {
          return process.vendor == snapshot::Vendor::kCuda && process.state != snapshot::State::kUnavailable;
        });
    return facts;
  }

  std::string MakeWayForCapture(bool yield) {
    {
      const std::lock_guard lock(state_.mutex);
      state_.captured_until_ns = yield ? INT64_MAX : metrics::Now();
      state_.stalls.Forgive(metrics::Now());
    }
    if (!setup_.folder) return "";
    try {
      snapshot::Folder& folder = *setup_.folder;
      const std::uint64_t request = yield ? folder.RequestYield() : folder.RequestResume();
      const auto late = folder.AwaitAcknowledgement(request, std::chrono::seconds(yield ? 10 : 3));
      return late.empty() ? "" : fmt::format("process {} did not answer", late.front().pid);
    } catch (const std::exception& error) {
      return Printable(error.what());
    }
  }

  void NoteStopRequest() {
    const std::lock_guard lock(state_.mutex);
    state_.stopping_until_ns = metrics::Now() + std::chrono::nanoseconds(supervisor::kLongestShutdown).count();
  }

  void ReadConsole(const Event& event) {
    const console::Stream stream = event.kind == Event::kStdout ? console::Stream::kStdout : console::Stream::kStderr;
    const std::lock_guard lock(state_.mutex);
    if (event.number > 0) {
      unread_bytes_ += event.number;
      state_.console.Skip();
      state_.sources["console"] = {
          SourceState::kPartial,
          FormatBytes(unread_bytes_) + " came too fast to be searched for errors. All of it was passed on."};
    }
    state_.console.Feed(stream, event.bytes, metrics::Now());
    state_.stalls.ReadConsole(stream, event.bytes);
  }

  // Returns how long to leave the collector alone, at least.
  Nanos Push(std::chrono::milliseconds timeout) {
    otlp::Exporter& exporter = *setup_.exporter;
    std::unique_lock lock(state_.mutex);
    exporter.QueueErrors(state_.console.Entries());
    for (const Incident& incident : state_.incidents) {
      if (incident.shown) exporter.QueueIncident(incident);
    }
    if (state_.store.series().empty() || metrics::Now() < asked_to_wait_until_) return 0;
    std::string payload = otlp::EncodeMetrics(state_.store, exporter.resource(), state_.start_ns);
    lock.unlock();
    const otlp::Exporter::Outcome outcome = exporter.Push(std::move(payload), timeout);
    asked_to_wait_until_ = metrics::Now() + outcome.retry_after;
    std::vector<std::string> troubles = {outcome.problem, outcome.rejection};
    if (exporter.dropped_records() > 0)
      troubles.push_back(FormatCount(exporter.dropped_records(), "error") + " never reached the collector");
    std::erase(troubles, "");
    SetSource("otlp", {!outcome.problem.empty() ? SourceState::kMissing
                       : troubles.empty()       ? SourceState::kOk
                                                : SourceState::kPartial,
                       Join(troubles, "; ")});
    return exporter.PauseAfter(outcome, setup_.otlp_interval_ns);
  }

  void Conclude(int wait_status, bool requested) {
    for (Repeater& repeater : repeaters_) {
      if (&repeater != evidence_task_ && &repeater != history_task_) repeater.Stop(0);
    }
    const bool ticker_is_free = ticker_->Stop(5 * kSecond);
    const Nanos now = metrics::Now();
    {
      const std::lock_guard lock(state_.mutex);
      state_.end_ns = now;
      state_.engine.state = EngineState::kExited;
      state_.engine.wait_status = wait_status;
      state_.console.Finish(now);
      // vLLM exits with 0 after a worker's death.
      state_.engine.crashed = !requested && (wait_status != 0 || state_.console.TellsOfDeath(now));
      if (state_.engine.crashed)
        state_.console.NoteExit("The engine " + os::DescribeExit(wait_status), ExitAdvice(wait_status), now);
    }
    try {
      if (ticker_is_free) Tick(now);  // For the snapshots that processes wrote as they exited.
    } catch (const std::exception& error) {
      SetSource("monitor", {SourceState::kMissing, error.what()});
    }
    lease_server_.reset();
    facts_server_.reset();
    // A disk that hangs must not hold up the exit.
    for (Repeater* last : {evidence_task_, history_task_}) {
      if (last == nullptr) continue;
      last->Hurry();
      last->Stop(kSecond);
    }
    const std::lock_guard lock(state_.mutex);
    for (Incident& incident : state_.incidents) incident.shown = true;
  }

  // The engine's console is not ours to clutter: we speak to a person at a terminal, or about a crash.
  void Report(bool lingers) {
    std::unique_lock lock(state_.mutex);
    const std::string document =
        WriteSignals(state_, {.frames = SIZE_MAX, .errors = SIZE_MAX, .graphs = SIZE_MAX}, metrics::Now());
    const std::optional<console::Entry> cause = state_.engine.crashed ? state_.console.RootCause() : std::nullopt;
    const int status = *state_.engine.wait_status;
    const SourceStatus reading = state_.sources["console"];
    lock.unlock();

    const bool explained = cause && cause->stream != console::Stream::kExit;
    std::string note = "the engine " + os::DescribeExit(status) + ".";
    if (explained) note += "\nLikely cause: " + Describe(*cause, 0);
    const bool unread = cause && reading.state == SourceState::kPartial;
    if (unread) note += "\nOf its output, " + reading.reason;
    try {
      note +=
          "\nIts last state: stepscope top " + ShellQuote(SaveLastState(document, setup_.options.state_file).string());
    } catch (const Error& error) {
      progress_.Warn(error.what());
    }
    if (lingers)
      note += *setup_.linger_ns < 0 ? "\nServing it until Ctrl-C or SIGTERM."
                                    : "\nServing it for " + FormatDuration(*setup_.linger_ns) + ".";
    if (progress_.interactive() || lingers || explained || unread || (cause && WIFSIGNALED(status)))
      progress_.Note(note);
  }

  Setup& setup_;
  Progress& progress_;
  State state_;
  std::optional<Sampler> sampler_;
  std::optional<Recorder> recorder_;
  std::optional<Scraper> scraper_;
  std::optional<HealthProbe> health_;
  std::optional<PauseProbe> pause_probe_;
  sensors::NvmlSensor nvml_;
  std::optional<handover::LeaseServer> lease_server_, facts_server_;
  std::optional<endpoint::Server> server_;
  std::list<Repeater> repeaters_;
  Repeater* ticker_ = nullptr;
  Repeater* pusher_ = nullptr;
  Repeater* evidence_task_ = nullptr;
  Repeater* history_task_ = nullptr;
  Nanos asked_to_wait_until_ = 0;  // By the collector. It holds for the last push too.
  std::atomic<int> port_ = 0;
  std::int64_t unread_bytes_ = 0;
};

}  // namespace

void Observe(Setup& setup, int events, Progress& progress) {
  mallopt(M_ARENA_MAX, 1);  // Each thread's arena would keep its own peak.
  const std::optional<Event> started = supervisor::ReceiveEvent(events);
  if (!started) return;
  // Never destroyed: a thread may be stuck in a driver, and the process ends when we return.
  static auto* const observer = new Observer(setup, static_cast<int>(started->number), progress);
  observer->Run(events);
  // The supervisor does this too, unless it has been killed.
  std::error_code ignored;
  if (setup.folder) std::filesystem::remove_all(setup.folder->path(), ignored);
}

}  // namespace stepscope::observer
