#include "monitor/observer/observer.h"

#include <malloc.h>
#include <poll.h>

#include <csignal>
#include <list>

#include "base/core/error.h"
#include "base/endpoint/server.h"
#include "base/net/transfer.h"
#include "monitor/observer/engine_client.h"
#include "monitor/observer/evidence.h"
#include "monitor/observer/last_state.h"
#include "monitor/observer/periodic_task.h"
#include "monitor/observer/profiling.h"
#include "monitor/observer/publishers.h"
#include "monitor/observer/sampler.h"
#include "monitor/observer/signals.h"
#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "monitor/supervisor/events.h"
#include "serving/handover/lease_server.h"

namespace stepscope::observer {
namespace {

using supervisor::Event;

// Starts a task for each source and destination, handles the supervisor's events, and stops the tasks in order.
class Observer {
 public:
  Observer(Setup& setup, Progress& progress) : setup_(setup), progress_(progress) {
    state_.sources["console"] = {SourceState::kOk};
    state_.console = console::ConsoleReader(setup.redactor,
                                            [this](std::string_view line) { state_.AddLogLine(line, metrics::Now()); });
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
    FinishCollecting(static_cast<int>(end.number), end.kind == Event::kStopped);
    const bool lingers = event && end.kind == Event::kExited && setup_.linger_ns;
    ReportExit(setup_, lingers, progress_);
    // A reader may have locked the history for some seconds.
    if (history_task_ && !history_task_->Stop(5 * kSecond)) {
      progress_.Warn("the end of this run may be missing from the history in " + state_.history_folder.string() +
                     ": another program has locked its database, or the disk does not answer.");
    }
    if (otlp_task_ && otlp_task_->Stop(4 * kSecond)) PushToCollector(setup_, std::chrono::seconds(2));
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
        setup_.SetSource(source, {SourceState::kMissing, error.what()});
        return 10 * kSecond;
      }
    });
  }

  void AddReport(const char* source, metrics::Origin origin, const sensors::Report& report) {
    const std::lock_guard lock(state_.mutex);
    if (state_.end_ns == 0) state_.AddReport(source, origin, report, metrics::Now());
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
      history_task_ = &StartTask("history", 3 * kSecond, [this] { return history_.Write(progress_), 0; });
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
      Scraper scraper(addresses, client_.MakeFetch(addresses.api_key), setup_.redactor, client_.MakeSystemView());
      StartTask("engine_metrics", interval,
                [this, scraper]() mutable { return scraper.Scrape(state_, metrics::Now()); });
      PauseProbe probe(addresses, client_.MakeFetch());
      StartTask("stalls", std::min(interval, kSecond),
                [this, probe]() mutable { return probe.Probe(state_, metrics::Now()), 0; });
    }
    if (HealthProbe probe(addresses, client_.MakeFetch()); !addresses.health_urls.empty())
      StartTask("health", interval, [this, probe]() mutable { return probe.Probe(state_, metrics::Now()); });
    if (setup_.exporter)
      otlp_task_ = &StartTask("otlp", setup_.otlp_interval_ns,
                              [this] { return PushToCollector(setup_, std::chrono::seconds(3)); });
    try {
      const auto send_facts = [this](bool) { return handover::ToLine(CurrentFacts(setup_)); };
      facts_server_.emplace(state_.engine.pid, addresses.port, send_facts, os::RuntimeFolder(), handover::kFactsEnding);
      lease_server_.emplace(state_.engine.pid, addresses.port, [this](bool yield) { return LendCupti(setup_, yield); });
    } catch (const Error& error) {
      setup_.SetSource(
          "handover", {SourceState::kMissing, std::string("`stepscope profile` cannot borrow CUPTI: ") + error.what()});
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

  void FinishCollecting(int wait_status, bool requested) {
    for (PeriodicTask& task : tasks_) {
      if (&task != evidence_task_ && &task != history_task_) task.Stop(0);
    }
    const bool tick_has_stopped = tick_task_->Stop(5 * kSecond);
    const Nanos now = metrics::Now();
    std::unique_lock lock(state_.mutex);
    state_.RecordExit(wait_status, requested, now);
    lock.unlock();
    try {
      if (tick_has_stopped) Tick(now);  // Processes write a last snapshot as they exit.
    } catch (const std::exception& error) {
      setup_.SetSource("monitor", {SourceState::kMissing, error.what()});
    }
    lease_server_.reset();
    facts_server_.reset();
    // A disk that hangs must not hold up the exit.
    for (PeriodicTask* last : {evidence_task_, history_task_}) {
      if (last == nullptr) continue;
      last->RunNow();
      last->Stop(kSecond);
    }
    lock.lock();
    for (Incident& incident : state_.incidents) incident.shown = true;
  }

  Setup& setup_;
  Progress& progress_;
  State& state_ = setup_.state;
  Sampler sampler_{setup_};
  EvidenceCollector evidence_{setup_};
  HistoryPublisher history_{setup_};
  EngineClient client_{setup_.addresses, state_.engine.pid};
  sensors::NvmlSensor nvml_;
  std::optional<handover::LeaseServer> lease_server_, facts_server_;
  std::optional<endpoint::Server> server_;
  std::list<PeriodicTask> tasks_;
  PeriodicTask *tick_task_ = nullptr, *otlp_task_ = nullptr, *evidence_task_ = nullptr, *history_task_ = nullptr;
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
