#include "monitor/observer/engine_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "monitor/observer/vitals.h"
#include "serving/server/launch_line.h"

namespace stepscope::observer {

using metrics::Origin;

// A Python engine builds its page on the thread that streams tokens, so that may take a twentieth of the time at most.
constexpr int kRestForEachScrape = 20;
constexpr Nanos kLongestRest = 10 * kSecond;

namespace {

SourceStatus StallSource(const StallWatch& stalls, const engines::Engine* engine) {
  if (stalls.can_tell()) return {SourceState::kOk};
  if (engine == nullptr) return {SourceState::kWaiting, "no page with the series of a known engine has been read"};
  if (!engine->metrics.progress.empty())
    return {SourceState::kWaiting, "the engine's page has no series that shows its steps"};
  return {SourceState::kOff,
          engine->name + "'s metrics move only when a request ends, so a stall cannot be told from a long reply"};
}

void WatchForStalls(State& state, const net::Response& response, const StallWatch::Surroundings& around, Nanos now) {
  if (response.failure == net::Failure::kTimeout) {
    state.stalls.PageTimedOut(around, now);
  } else {
    const engines::Engine* engine = MeasureVitals(state.store, {}).description;
    state.stalls.ReadPage(state.store, engine, around, now);
    state.sources["stalls"] = StallSource(state.stalls, engine);
  }
  if (state.stalls.pause() != Pause::kNone) state.paused_ns = now;
  if (state.IsExcused(now, 0)) state.stalls.Forgive(now);
}

// Looks at every process, since the engine may be behind a script.
bool SleepsWhenIdle(const State& state) {
  const std::string& flag = state.stalls.traits().idle_sleep_flag;
  return !flag.empty() && std::ranges::any_of(CommandLines(state), [&](const auto& entry) {
    const std::optional<std::string> seconds = server::LaunchLine(server::ShellWords(entry.second)).Flag({flag});
    return seconds && ParseNumber<double>(*seconds) > 0;
  });
}

}  // namespace

SourceStatus Scraper::Explain(const net::Response& response) {
  if (response.failure == net::Failure::kUnreachable && !ever_answered_)
    return {SourceState::kWaiting,
            "nothing listens at " + (plan_.unix_socket.empty() ? url_ : plan_.unix_socket) + " yet"};
  if (response.failure != net::Failure::kNone) return {SourceState::kMissing, url_ + ": " + response.error};
  if (response.status == 503) return {SourceState::kWaiting, url_ + " answers 503"};
  if (response.status == 401 || response.status == 403) {
    return {SourceState::kMissing,
            fmt::format("{} answers {}: it needs an API key, and the launch line gives none that it accepts.", url_,
                        response.status)};
  }
  if (!response.ok())
    return {SourceState::kMissing,
            fmt::format("{} answers {}. {}", url_, response.status, plan_.description->advice.metrics)};

  SourceStatus status{SourceState::kMissing,
                      fmt::format("{} holds no engine metrics. {}", url_, plan_.description->advice.metrics)};
  if (!Trim(response.body).starts_with('[')) return status;
  // An engine behind a script, whose list each reading takes from its real reader.
  for (const engines::Engine& engine : engines::AllEngines()) {
    const engines::MetricsTraits& page = engine.metrics;
    if (page.list_path.empty() || !url_.ends_with(page.list_path) || url_.ends_with(page.path)) continue;
    url_.replace(url_.size() - page.list_path.size(), std::string::npos, page.path);
  }
  return status;
}

StallWatch::Surroundings Scraper::LookAround(State& state, Nanos now) const {
  std::unique_lock lock(state.mutex);
  const std::set<int> pids = state.pids;
  const bool waits = state.stalls.LongestWait() > 0;
  lock.unlock();
  return {system_.connections(), [&state, now, processes = system_.processes(pids, waits)](const std::string& rank) {
            return JudgeActivity(state, processes, rank, now);
          }};
}

bool Scraper::ShouldLetItSleep(State& state, Nanos now) const {
  std::unique_lock lock(state.mutex);
  if (interrupted_ || state.stalls.phase() != StallDetector::Phase::kIdle || !SleepsWhenIdle(state)) return false;
  lock.unlock();
  const StallWatch::Surroundings around = LookAround(state, now);
  lock.lock();
  // A connection alone may be another program's health check, and CPU time alone the unloading of the model.
  const bool has_request = std::ranges::any_of(around.connections, &Connection::unanswered) ||
                           (!around.connections.empty() && around.activity("") >= Activity::kBusy);
  if (has_request) return false;
  state.sources["engine_metrics"] = {SourceState::kWaiting,
                                     "the page is not read while the engine is idle, since that would keep it awake"};
  return true;
}

void Scraper::FollowPort(EngineStatus& engine, const net::Response& response) {
  const bool refused = response.failure == net::Failure::kUnreachable && !response.is_our_fault && !response.timed_out;
  refusals_ = refused ? refusals_ + 1 : 0;
  if (response.status != 0 && response.status != 503) {
    engine.state = EngineState::kRunning;
  } else if (refusals_ > 1 && engine.state != EngineState::kStarting) {
    engine.state = EngineState::kDown;
    engine.trouble = url_ + ": " + response.error;
  }
}

Nanos Scraper::Scrape(State& state, Nanos now) {
  if (ShouldLetItSleep(state, now)) return 0;
  const Nanos asked = metrics::Now();
  const net::Response response = fetch_(url_);
  const Nanos cost = metrics::Now() - asked;
  now += cost;
  static const metrics::Samples kNone;
  const metrics::Samples& samples = response.ok() ? reader_.Read(response.body) : kNone;
  SourceStatus status = samples.empty() ? Explain(response) : SourceStatus{SourceState::kOk};
  const StallWatch::Surroundings around = LookAround(state, now);

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  if (!samples.empty()) {
    const bool new_process = process_start_ && reader_.process_start() && reader_.process_start() != process_start_;
    if (new_process || (interrupted_ && state.store.AnyFell(samples))) state.store.Restarted(Origin::kEngine);
    process_start_ = reader_.process_start();
  }
  state.store.Prefer(engines::IsWanted);
  state.store.Update(Origin::kEngine, samples, now, reader_.layout());
  state.page_asked_ns = now - cost;
  if (plan_.health_urls.empty()) FollowPort(state.engine, response);
  WatchForStalls(state, response, around, now);
  if (state.store.refused(Origin::kEngine) > 0) {
    status = {SourceState::kPartial,
              fmt::format("the page has more than {} series; the rest, but for the vitals, are left out",
                          metrics::Store::kMostSeries)};
  } else if (!samples.empty() && reader_.bad_lines() > 0) {
    status = {SourceState::kPartial,
              FormatCount(static_cast<std::int64_t>(reader_.bad_lines()), "line") + " of the page cannot be read"};
  }
  state.sources["engine_metrics"] = status;
  ever_answered_ |= response.status != 0;
  interrupted_ = samples.empty();

  // A missing page would fill its access log, and one slow answer is most likely a busy moment.
  if (response.status == 404 || response.status == 501 || response.status == 401) return kLongestRest;
  // A stall should show on time, and an engine that may be in one has no tokens to stream.
  if (state.stalls.LongestWait() > 0) return 0;
  return std::min(kRestForEachScrape * std::min(cost, std::exchange(last_cost_ns_, cost)), kLongestRest);
}

Nanos HealthProbe::Probe(State& state, Nanos now) {
  net::Response response = fetch_(urls_[route_]);
  while (response.status == 404 && route_ + 1 < urls_.size()) response = fetch_(urls_[++route_]);

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  state.engine.declines = ever_up_ && response.status == 503 && state.stalls.pause() != Pause::kNone;
  // A server that lacks the route, or guards it, is at least answering.
  const bool up = (response.status >= 200 && response.status < 500) || state.engine.declines;
  if (!up && failures_ == 0) first_failure_ns_ = now;
  // One failure is not yet an outage: a shutdown begins with one too. A 503 may be a pause that the next page will
  // show.
  const bool may_be_paused = response.status == 503 && !state.stalls.traits().route_counters.empty() &&
                             state.page_asked_ns < first_failure_ns_ && now - first_failure_ns_ <= kLongestRest;
  if (up || failures_ == 0 || !may_be_paused) failures_ = up ? 0 : failures_ + 1;
  if (ever_up_ && failures_ == 1) return kSecond;
  const double elapsed = static_cast<double>(now - std::max(std::exchange(accounted_ns_, now), state.start_ns));
  (!ever_up_ ? startup_ns_ : up ? uptime_ns_ : downtime_ns_) += elapsed;
  down_events_ += ever_up_ && failures_ == 2;
  ever_up_ |= up;
  state.engine.state = up ? EngineState::kUp : ever_up_ ? EngineState::kDown : EngineState::kStarting;
  state.engine.trouble =
      urls_[route_] + ": " + (response.status != 0 ? fmt::format("HTTP {}", response.status) : response.error);
  state.store.Update(Origin::kHealth,
                     {metrics::Counter("engine_startup_nanoseconds", {}, startup_ns_),
                      metrics::Counter("engine_uptime_nanoseconds", {}, uptime_ns_),
                      metrics::Counter("engine_downtime_nanoseconds", {}, downtime_ns_),
                      metrics::Counter("engine_down_events", {}, down_events_)},
                     now);
  return up && !state.engine.declines ? 5 * kSecond : 0;
}

void PauseProbe::Probe(State& state, Nanos now) {
  std::unique_lock lock(state.mutex);
  const StallWatch& stalls = state.stalls;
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
    state.stalls.NoteAnswer(answer.front().get<bool>(), now + metrics::Now() - asked);
}

}  // namespace stepscope::observer
