#include "monitor/observer/engine_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"
#include "monitor/observer/vitals.h"

namespace stepscope::observer {

using metrics::Origin;

// A Python engine builds its page on the thread that streams tokens, so that may take a twentieth of the time at most.
constexpr int kRestForEachScrape = 20;
constexpr Nanos kLongestRest = 10 * kSecond;

namespace {

void TakePulse(State& state, const net::Response& response, Nanos now) {
  const Vitals vitals = MeasureVitals(state.store, {});
  const engines::Engine* engine = vitals.description;
  if (response.failure == net::Failure::kTimeout) {
    state.pulse.ReadingTimedOut(now);
  } else {
    state.pulse.Read(state.store, vitals, now);
  }
  if (state.IsExcused(now, 0)) state.pulse.Excuse(now);
  if (engine == nullptr) return;
  state.sources["stalls"] =
      state.pulse.can_tell() ? SourceStatus{SourceState::kOk}
      : engine->metrics.progress.empty()
          ? SourceStatus{SourceState::kOff,
                         engine->name +
                             "'s metrics move only when a request ends, so a stall cannot be told from a long reply"}
          : SourceStatus{SourceState::kWaiting, "the engine's page has no series that shows its steps"};
}

}  // namespace

SourceStatus Scraper::Explain(const net::Response& response) {
  if (response.failure == net::Failure::kUnreachable && !ever_answered_)
    return {SourceState::kWaiting, "nothing listens at " + url_ + " yet"};
  if (response.failure != net::Failure::kNone) return {SourceState::kMissing, url_ + ": " + response.error};
  if (response.status == 503) return {SourceState::kWaiting, url_ + " answers 503"};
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

Nanos Scraper::Scrape(State& state, Nanos now) {
  const Nanos asked = metrics::Now();
  const net::Response response = fetch_(url_);
  const Nanos cost = metrics::Now() - asked;
  now += cost;
  static const metrics::Samples kNone;
  const metrics::Samples& samples = response.ok() ? reader_.Read(response.body) : kNone;
  SourceStatus status = samples.empty() ? Explain(response) : SourceStatus{SourceState::kOk};

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  if (!samples.empty()) {
    const bool new_process = process_start_ && reader_.process_start() && reader_.process_start() != process_start_;
    if (new_process || (interrupted_ && state.store.AnyFell(samples))) state.store.Restarted(Origin::kEngine);
    process_start_ = reader_.process_start();
  }
  if (!ever_answered_) state.store.Prefer(VitalNames());
  state.store.Update(Origin::kEngine, samples, now, reader_.layout());
  TakePulse(state, response, now);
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
  if (!state.pulse.Waits(1).empty()) return 0;
  return std::min(kRestForEachScrape * std::min(cost, std::exchange(last_cost_ns_, cost)), kLongestRest);
}

Nanos HealthProbe::Probe(State& state, Nanos now) {
  net::Response response = fetch_(urls_[route_]);
  while (response.status == 404 && route_ + 1 < urls_.size()) response = fetch_(urls_[++route_]);
  // A server that lacks the route, or guards it, is at least answering.
  const bool up = response.status >= 200 && response.status < 500;

  const std::lock_guard lock(state.mutex);
  if (state.end_ns != 0) return 0;
  failures_ = up ? 0 : failures_ + 1;
  // One failure is not yet an outage: a shutdown begins with one too.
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
  return up ? 5 * kSecond : 0;
}

}  // namespace stepscope::observer
