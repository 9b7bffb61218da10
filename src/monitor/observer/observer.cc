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
#include "base/os/clock.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "base/os/process_tree.h"
#include "monitor/history/run_recorder.h"
#include "monitor/observer/evidence.h"
#include "monitor/observer/last_state.h"
#include "monitor/observer/periodic_task.h"
#include "monitor/observer/probes.h"
#include "monitor/observer/sampler.h"
#include "monitor/observer/signals.h"
#include "monitor/otlp/payload.h"
#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "monitor/supervisor/events.h"
#include "serving/handover/lease_server.h"

namespace stepscope::observer {
namespace {

using supervisor::Event;

class Observer {
 public:
  Observer(Setup& setup, Progress& progress) : setup_(setup), progress_(progress) {
    state_.sources["console"] = {SourceState::kOk};
    state_.console =
        console::ConsoleReader(setup.redactor, [this](std::string_view line) { state_.stalls.AddLogLine(line); });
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
      event->kind == Event::kStopping ? RecordStopRequest() : ReadConsole(*event);
    }
    // If no event came, the supervisor was killed, and the engine with it.
    const Event end = event.value_or(Event{Event::kExited, SIGKILL});
    RecordExit(static_cast<int>(end.number), end.kind == Event::kStopped);
    const bool lingers = event && end.kind == Event::kExited && setup_.linger_ns;
    ReportExit(lingers);
    // A reader may have locked the history for some seconds.
    if (history_task_ && !history_task_->Stop(5 * kSecond)) {
      progress_.Warn("the end of this run may be missing from the history in " + state_.history_folder.string() +
                     ": another program has locked its database, or the disk does not answer.");
    }
    if (otlp_task_ && otlp_task_->Stop(4 * kSecond)) Push(std::chrono::seconds(2));
    pollfd supervisor{events, POLLIN};
    if (lingers)
      poll(&supervisor, 1,
           *setup_.linger_ns < 0 ? -1 : static_cast<int>(std::min<Nanos>(*setup_.linger_ns / kMillisecond, INT32_MAX)));
  }

 private:
  // A job that throws has the error shown as its source's status, and runs again later.
  PeriodicTask& StartTask(const char* source, Nanos interval, std::function<Nanos()> job) {
    return tasks_.emplace_back(interval, [this, source, job = std::move(job)]() -> Nanos {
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

  void AddReport(const char* source, metrics::Origin origin, const sensors::Report& report) {
    const std::lock_guard lock(state_.mutex);
    if (state_.end_ns == 0) state_.AddReport(source, origin, report, metrics::Now());
  }

  // The engine's version decides which of two default ports it uses, so this looks in /proc.
  std::string WithActualPort(const std::string& url) {
    const EngineAddresses& addresses = setup_.addresses;
    if (addresses.other_port == 0) return url;
    if (port_ == 0) {
      const std::set<int> pids = os::ProcessTree(state_.engine.pid).Refresh();
      for (const int port : {addresses.port, addresses.other_port}) {
        if (!os::FindListenersAmong(pids, port).empty()) port_ = port;
      }
    }
    return port_ == 0 ? url : Replaced(url, fmt::format(":{}/", addresses.port), fmt::format(":{}/", port_.load()));
  }

  Fetch MakeFetch(std::string key) {
    return [this, key = std::move(key)](const std::string& url) {
      // The server is our own child. Its certificate is for its public name, not for the address that is used here.
      net::Request request{.url = WithActualPort(url),
                           .timeout = std::chrono::seconds(5),
                           .max_bytes = 16 << 20,
                           .tls = {.insecure = true},
                           .unix_socket = setup_.addresses.unix_socket};
      if (!key.empty()) request.headers.push_back("Authorization: Bearer " + key);
      return net::Send(std::move(request));
    };
  }

  SystemView MakeSystemView() {
    if (!setup_.addresses.unix_socket.empty())
      return {.processes = [](const std::set<int>& pids, bool) { return ReadProcessStates(pids, 0); }};
    const auto port = [this, planned = net::ParseUrl(setup_.addresses.server_url).port] {
      return port_ != 0 ? port_.load() : planned;
    };
    return {[port] { return ReadConnections(port()); },
            [port](const std::set<int>& pids, bool with_listeners) {
              return ReadProcessStates(pids, with_listeners ? port() : 0);
            }};
  }

  void Tick(Nanos now) {
    sampler_.Tick(now);
    const std::lock_guard lock(state_.mutex);
    if (std::ranges::any_of(state_.incidents, std::logical_not(), &Incident::shown)) evidence_task_->RunNow();
  }

  void StartCollecting() {
    const EngineAddresses& addresses = setup_.addresses;
    const Nanos interval = setup_.interval_ns;
    if (!addresses.metrics_url.empty() || !addresses.health_urls.empty() || setup_.exporter) net::InitialiseCurl();
    if (!state_.history_folder.empty())
      history_task_ = &StartTask("history", 3 * kSecond, [this] { return WriteHistory(), 0; });
    evidence_task_ = &StartTask("evidence", 3600 * kSecond, [this] {
      evidence_.CollectNew();
      if (history_task_ != nullptr) history_task_->RunNow();
      return 0;
    });
    tick_task_ = &StartTask("monitor", interval, [this] { return Tick(metrics::Now()), 0; });
    StartTask("processes", interval, [this] {
      sampler_.ReadSystem(metrics::Now());
      malloc_trim(0);  // Parsing a large scrape leaves megabytes free in the middle of the heap.
      return 0;
    });
    StartTask("nvml", interval, [this] {
      std::unique_lock lock(state_.mutex);
      const std::set<int> pids = state_.pids;
      lock.unlock();
      AddReport("nvml", metrics::Origin::kNvml, nvml_.Read(pids, metrics::Now()));
      return 0;
    });
    StartTask("amd", interval, [this] {
      const sensors::Report report = sensors::ReadAmdGpus();
      AddReport("amd", metrics::Origin::kAmd, report);
      return report.resources.empty() ? 60 * kSecond : 0;
    });
    if (!addresses.metrics_url.empty()) {
      Scraper scraper(addresses, MakeFetch(addresses.api_key), setup_.redactor, MakeSystemView());
      StartTask("engine_metrics", interval,
                [this, scraper]() mutable { return scraper.Scrape(state_, metrics::Now()); });
      PauseProbe probe(addresses, MakeFetch(""));
      StartTask("stalls", std::min(interval, kSecond),
                [this, probe]() mutable { return probe.Probe(state_, metrics::Now()), 0; });
    }
    if (HealthProbe probe(addresses, MakeFetch("")); !addresses.health_urls.empty())
      StartTask("health", interval, [this, probe]() mutable { return probe.Probe(state_, metrics::Now()); });
    if (setup_.exporter)
      otlp_task_ = &StartTask("otlp", setup_.otlp_interval_ns, [this] { return Push(std::chrono::seconds(3)); });
    try {
      const auto send_facts = [this](bool) { return handover::ToLine(Facts()); };
      facts_server_.emplace(state_.engine.pid, addresses.port, send_facts, os::RuntimeFolder(), handover::kFactsEnding);
      lease_server_.emplace(state_.engine.pid, addresses.port, [this](bool yield) { return LendCupti(yield); });
    } catch (const Error& error) {
      SetSource("handover",
                {SourceState::kMissing, std::string("`stepscope profile` cannot borrow CUPTI: ") + error.what()});
    }
  }

  // Writes what is new, and warns once about each problem.
  void WriteHistory() {
    std::unique_lock lock(state_.mutex);
    const std::vector<history::Row> rows(state_.rows.begin(), state_.rows.end());
    const std::vector<history::Incident> incidents(state_.incidents.begin(), state_.incidents.end());
    const Nanos now = metrics::Now();
    const std::optional<int> exit = state_.engine.wait_status;
    const history::RunRecorder::Update update{state_.LatestTime(now), os::ClockStep(now),
                                              exit ? os::DescribeExit(*exit) : "", rows, incidents};
    lock.unlock();
    SourceStatus status;
    try {
      history_.Write(update);
      if (!history_.repair().empty()) status = {SourceState::kPartial, history_.repair()};
    } catch (const Error& error) {
      status = {SourceState::kMissing, std::string("no history is being recorded: ") + error.what()};
    }
    if (!status.reason.empty() && warned_.insert(status.reason).second) progress_.Warn(status.reason);
    SetSource("history", status);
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

  // Lends CUPTI to a capture, or takes it back. Returns the reason for a failure, or "".
  std::string LendCupti(bool yield) {
    {
      const std::lock_guard lock(state_.mutex);
      state_.captured_until_ns = yield ? INT64_MAX : metrics::Now();
      state_.stalls.ResetWait(metrics::Now());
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

  void RecordStopRequest() {
    const std::lock_guard lock(state_.mutex);
    state_.stopping_until_ns = metrics::Now() + std::chrono::nanoseconds(supervisor::kMaxShutdown).count();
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
  }

  // Sends to the OTLP collector, and returns the minimum time to wait before the next push.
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
    std::vector<std::string> problems = {outcome.problem, outcome.rejection};
    if (exporter.dropped_records() > 0)
      problems.push_back(FormatCount(exporter.dropped_records(), "error") + " never reached the collector");
    std::erase(problems, "");
    SetSource("otlp", {!outcome.problem.empty() ? SourceState::kMissing
                       : problems.empty()       ? SourceState::kOk
                                                : SourceState::kPartial,
                       Join(problems, "; ")});
    return exporter.PauseAfter(outcome, setup_.otlp_interval_ns);
  }

  void RecordExit(int wait_status, bool requested) {
    for (PeriodicTask& task : tasks_) {
      if (&task != evidence_task_ && &task != history_task_) task.Stop(0);
    }
    const bool tick_has_stopped = tick_task_->Stop(5 * kSecond);
    const Nanos now = metrics::Now();
    {
      const std::lock_guard lock(state_.mutex);
      state_.end_ns = now;
      state_.engine.state = EngineState::kExited;
      state_.engine.wait_status = wait_status;
      state_.console.Finish(now);
      // vLLM exits with 0 after a worker's death.
      state_.engine.crashed = !requested && (wait_status != 0 || state_.console.ReportsDeath(now));
      const bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
      const char* advice =
          "Unless an earlier error explains it, something else killed it, such as the kernel when memory ran out. "
          "Check dmesg.";
      if (state_.engine.crashed)
        state_.console.RecordExit("The engine " + os::DescribeExit(wait_status), was_killed ? advice : "", now);
    }
    try {
      if (tick_has_stopped) Tick(now);  // Processes write a last snapshot as they exit.
    } catch (const std::exception& error) {
      SetSource("monitor", {SourceState::kMissing, error.what()});
    }
    lease_server_.reset();
    facts_server_.reset();
    // A disk that hangs must not hold up the exit.
    for (PeriodicTask* last : {evidence_task_, history_task_}) {
      if (last == nullptr) continue;
      last->RunNow();
      last->Stop(kSecond);
    }
    const std::lock_guard lock(state_.mutex);
    for (Incident& incident : state_.incidents) incident.shown = true;
  }

  // Saves the last state. To keep the engine's console clean, this prints only on a terminal, after a crash, or when
  // lingering.
  void ReportExit(bool lingers) {
    std::unique_lock lock(state_.mutex);
    const std::string document =
        WriteSignals(state_, {.frames = SIZE_MAX, .errors = SIZE_MAX, .graphs = SIZE_MAX}, metrics::Now());
    const std::optional<console::Entry> cause = state_.engine.crashed ? state_.console.RootCause() : std::nullopt;
    const int status = *state_.engine.wait_status;
    const SourceStatus console_status = state_.sources["console"];
    lock.unlock();

    const bool explained = cause && cause->stream != console::Stream::kExit;
    std::string note = "the engine " + os::DescribeExit(status) + ".";
    if (explained) note += "\nLikely cause: " + Describe(*cause, 0);
    const bool unread = cause && console_status.state == SourceState::kPartial;
    if (unread) note += "\nOf its output, " + console_status.reason;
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
  State& state_ = setup_.state;
  Sampler sampler_{setup_};
  EvidenceCollector evidence_{state_, setup_.redactor, setup_.capture};
  history::RunRecorder history_{state_.history_folder, setup_.run};
  std::set<std::string> warned_;
  sensors::NvmlSensor nvml_;
  std::optional<handover::LeaseServer> lease_server_, facts_server_;
  std::optional<endpoint::Server> server_;
  std::list<PeriodicTask> tasks_;
  PeriodicTask *tick_task_ = nullptr, *otlp_task_ = nullptr, *evidence_task_ = nullptr, *history_task_ = nullptr;
  Nanos asked_to_wait_until_ = 0;  // The collector asked for no push before this time, not even the last.
  std::atomic<int> port_ = 0;
  std::int64_t unread_bytes_ = 0;
};

}  // namespace

void Observe(Setup& setup, int events, Progress& progress) {
  mallopt(M_ARENA_MAX, 1);  // Each thread's arena would keep its own peak.
  const std::optional<Event> started = supervisor::ReceiveEvent(events);
  if (!started) return;
  setup.state.engine.pid = static_cast<int>(started->number);
  // It is never destroyed, since a thread may be stuck in a driver. The process ends when this function returns.
  static auto* const observer = new Observer(setup, progress);
  observer->Run(events);
  // The supervisor does this too, unless it has been killed.
  std::error_code ignored;
  if (setup.folder) std::filesystem::remove_all(setup.folder->path(), ignored);
}

}  // namespace stepscope::observer
