#include "monitor/observer/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/vitals/vitals.h"
#include "knowledge/engines/advice.h"
#include "serving/server/launch_command.h"

namespace stepscope::observer {
namespace {

using metrics::Origin, rules::Pause, rules::StallMonitor;

// A Python engine renders its metrics on the thread that streams tokens. The delay between scrapes is this many times
// their cost, so that they take at most a twentieth of that thread's time.
constexpr int kDelayFactor = 20;
constexpr Nanos kMaxDelay = 10 * kSecond;

SourceStatus StallSource(const StallMonitor& stalls, const engines::Engine* engine) {
  if (stalls.can_detect()) return {SourceState::kOk};
  if (engine == nullptr) return {SourceState::kWaiting, "the latest scrape had no metrics of a known engine"};
  if (!engine->metrics.progress.empty())
    return {SourceState::kWaiting, "the engine's metrics have no series that shows its progress"};
  return {SourceState::kOff,
          engine->name + " updates its metrics only when a request ends, so a stall cannot be told from a long reply"};
}

void UpdateStalls(State& state, const net::Response& response, const StallMonitor::HostView& host, Nanos now) {
  if (response.failure == net::Failure::kTimeout) {
    state.stalls.AddTimeout(host, now);
  } else {
    const engines::Engine* engine = vitals::DetectEngine(state.store);
    state.stalls.AddScrape(state.store, engine, host, now);
    // An engine closes its port just before it exits, and its last state must still show that stalls were detected.
    if (response.failure == net::Failure::kNone || !state.sources.contains("stalls"))
      state.sources["stalls"] = StallSource(state.stalls, engine);
  }
  if (state.stalls.pause() != Pause::kNone) state.paused_ns = now;
  if (state.AlertsSuppressed(now, 0)) state.stalls.ResetWait(now);
}

// This checks every process, since a script may have started the engine.
bool SleepsWhenIdle(const State& state) {
  const std::string& flag = state.stalls.traits().idle_sleep_flag;
  return !flag.empty() && std::ranges::any_of(CommandLines(state), [&](const auto& entry) {
    const std::optional<std::string> seconds = server::LaunchCommand(server::ShellWords(entry.second)).Flag({flag});
    return seconds && ParseNumber<double>(*seconds) > 0;
  });
}

}  // namespace

SourceStatus Scraper::DescribeFailure(const net::Response& response) {
  if (response.failure == net::Failure::kUnreachable && !ever_answered_)
    return {SourceState::kWaiting,
            "nothing listens at " + (addresses_.unix_socket.empty() ? url_ : addresses_.unix_socket) + " yet"};
  if (response.failure != net::Failure::kNone) return {SourceState::kMissing, url_ + ": " + response.error};
  if (response.status == 503) return {SourceState::kWaiting, url_ + " answers 503"};
  if (response.status == 401 || response.status == 403) {
    return {SourceState::kMissing,
            fmt::format("{} answers {}: it needs an API key, and the launch command has none that it accepts.", url_,
                        response.status)};
  }
  if (!response.ok())
    return {SourceState::kMissing,
            fmt::format("{} answers {}. {}", url_, response.status, addresses_.engine->advice.metrics)};

  SourceStatus status{SourceState::kMissing,
                      fmt::format("{} holds no engine metrics. {}", url_, addresses_.engine->advice.metrics)};
  if (!Trim(response.body).starts_with('[')) return status;
  // A script may have started an engine that serves a JSON list at this path. Each request empties the list for its
  // real reader, so switch to that engine's Prometheus path.
  for (const engines::Engine& engine : engines::AllEngines()) {
    const engines::MetricsTraits& traits = engine.metrics;
    if (traits.list_path.empty() || !url_.ends_with(traits.list_path) || url_.ends_with(traits.path)) continue;
    url_.replace(url_.size() - traits.list_path.size(), std::string::npos, traits.path);
  }
  return status;
}

StallMonitor::HostView Scraper::ViewHost(State& state, Nanos now) const {
  std::unique_lock lock(state.mutex);
  const std::set<int> pids = state.pids;
  const bool waits = state.stalls.LongestWait() > 0;
  lock.unlock();
  return {system_.connections(), [&state, now, processes = system_.processes(pids, waits)](const std::string& rank) {
            return MeasureActivity(state, processes, rank, now);
          }};
}

bool Scraper::ShouldSkipScrape(State& state, Nanos now) const {
  std::unique_lock lock(state.mutex);
  if (interrupted_ || state.stalls.phase() != rules::StallDetector::Phase::kIdle || !SleepsWhenIdle(state))
    return false;
  lock.unlock();
  const StallMonitor::HostView host = ViewHost(state, now);
  lock.lock();
  // A connection alone may be another program's health check, and CPU time alone may be the model being unloaded.
  const bool has_request = std::ranges::any_of(host.connections, &Connection::unanswered) ||
                           (!host.connections.empty() && host.activity("") >= rules::Activity::kBusy);
  if (has_request) return false;
  state.sources["engine_metrics"] = {SourceState::kWaiting,
                                     "the engine is not scraped while it is idle, since that would keep it awake"};
  return true;
}

void Scraper::InferStateFromPort(EngineStatus& engine, const net::Response& response) {
  const bool refused =
      response.failure == net::Failure::kUnreachable && !response.out_of_descriptors && !response.timed_out;
  refusals_ = refused ? refusals_ + 1 : 0;
  if (response.status != 0 && response.status != 503) {
    engine.state = EngineState::kRunning;
  } else if (refusals_ > 1 && engine.state != EngineState::kStarting) {
    engine.state = EngineState::kDown;
    engine.down_reason = url_ + ": " + response.error;
  }
}

Nanos Scraper::Scrape(State& state, Nanos now) {
  if (ShouldSkipScrape(state, now)) return 0;
  const Nanos asked = metrics::Now();
  const net::Response response = fetch_(url_);
  const Nanos cost = metrics::Now() - asked;
  now += cost;
  static const metrics::Samples kNone;
  const metrics::Samples& samples = response.ok() ? reader_.Read(response.body) : kNone;
  SourceStatus status = samples.empty() ? DescribeFailure(response) : SourceStatus{SourceState::kOk};
  const StallMonitor::HostView host = ViewHost(state, now);

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  if (!samples.empty()) {
    const bool new_process = process_start_ && reader_.process_start() && reader_.process_start() != process_start_;
    if (new_process || (interrupted_ && state.store.AnyWasReset(samples))) state.store.NoteRestart(Origin::kEngine);
    process_start_ = reader_.process_start();
  }
  state.store.Prefer(engines::IsKnownSeries);
  state.store.Update(Origin::kEngine, samples, now, reader_.layout());
  state.scrape_start_ns = now - cost;
  if (addresses_.health_urls.empty()) InferStateFromPort(state.engine, response);
  UpdateStalls(state, response, host, now);
  if (state.store.refused(Origin::kEngine) > 0) {
    status = {SourceState::kPartial,
              fmt::format("the engine has more than {} series, so the rest are left out, except for the vitals",
                          metrics::Store::kMaxSeries)};
  } else if (!samples.empty() && reader_.bad_lines() > 0) {
    status = {SourceState::kPartial, FormatCount(static_cast<std::int64_t>(reader_.bad_lines()), "line") +
                                         " of the metrics could not be parsed"};
  }
  state.sources["engine_metrics"] = status;
  ever_answered_ |= response.status != 0;
  interrupted_ = samples.empty();

  // Frequent requests for a missing route would fill the engine's access log.
  if (response.status == 404 || response.status == 501 || response.status == 401) return kMaxDelay;
  // A stall must be reported on time, and an engine that makes no progress has no tokens to stream.
  if (state.stalls.LongestWait() > 0) return 0;
  // One slow scrape is probably just a busy moment, so the faster of the last two sets the delay.
  return std::min(kDelayFactor * std::min(cost, std::exchange(last_cost_ns_, cost)), kMaxDelay);
}

Nanos HealthProbe::Probe(State& state, Nanos now) {
  net::Response response = fetch_(urls_[route_]);
  while (response.status == 404 && route_ + 1 < urls_.size()) response = fetch_(urls_[++route_]);

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  state.engine.refuses_requests = ever_up_ && response.status == 503 && state.stalls.pause() != Pause::kNone;
  // A server that lacks the route, or wants a key for it, is at least answering.
  const bool up = (response.status >= 200 && response.status < 500) || state.engine.refuses_requests;
  if (!up && failures_ == 0) first_failure_ns_ = now;
  // One failure is not yet an outage, since a shutdown begins with one too. A 503 may be a pause that the next scrape
  // will reveal.
  const bool may_be_paused = response.status == 503 && !state.stalls.traits().route_counters.empty() &&
                             state.scrape_start_ns < first_failure_ns_ && now - first_failure_ns_ <= kMaxDelay;
  if (up || failures_ == 0 || !may_be_paused) failures_ = up ? 0 : failures_ + 1;
  if (ever_up_ && failures_ == 1) return kSecond;
  const double elapsed = static_cast<double>(now - std::max(std::exchange(accounted_ns_, now), state.start_ns));
  (!ever_up_ ? startup_ns_ : up ? uptime_ns_ : downtime_ns_) += elapsed;
  down_events_ += ever_up_ && failures_ == 2;
  ever_up_ |= up;
  state.engine.state = up ? EngineState::kUp : ever_up_ ? EngineState::kDown : EngineState::kStarting;
  state.engine.down_reason =
      urls_[route_] + ": " + (response.status != 0 ? fmt::format("HTTP {}", response.status) : response.error);
  state.store.Update(Origin::kHealth,
                     {metrics::Counter("engine_startup_nanoseconds", {}, startup_ns_),
                      metrics::Counter("engine_uptime_nanoseconds", {}, uptime_ns_),
                      metrics::Counter("engine_downtime_nanoseconds", {}, downtime_ns_),
                      metrics::Counter("engine_down_events", {}, down_events_)},
                     now);
  return up && !state.engine.refuses_requests ? 5 * kSecond : 0;
}

void PauseProbe::Probe(State& state, Nanos now) {
  std::unique_lock lock(state.mutex);
  const StallMonitor& stalls = state.stalls;
  const std::string& route = stalls.traits().pause_route;
  const bool is_wanted = stalls.pause() == Pause::kPaused || stalls.LongestWait() >= stalls.threshold() / 2;
  if (!has_route_ || route.empty() || !is_wanted) return;
  lock.unlock();
  const Nanos asked = metrics::Now();
  const net::Response response = fetch_(server_ + route);
  const Json answer = ParseJson(response.body);
  lock.lock();
  has_route_ = response.status < 400 || response.status >= 500;
  if (response.ok() && answer.is_object() && answer.size() == 1 && answer.front().is_boolean())
    state.stalls.AddPauseAnswer(answer.front().get<bool>(), now + metrics::Now() - asked);
}

}  // namespace stepscope::observer
