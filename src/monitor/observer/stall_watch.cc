#include "monitor/observer/stall_watch.h"

#include <algorithm>

#include "knowledge/engines/series_reader.h"

namespace stepscope::observer {
namespace {

// The scheduler is asked once a second.
constexpr Nanos kAnswerHoldsFor = 3 * kSecond;

// Such as "Engine 1". Empty for a series that belongs to no single rank or worker.
std::string SchedulerName(const engines::MetricsTraits& traits, const metrics::Series& series) {
  const std::string rank(metrics::TagValue(series.latest.tags, traits.engine_label));
  const std::string worker(metrics::TagValue(series.latest.tags, traits.worker_label));
  if (rank.empty()) return worker.empty() ? "" : "Worker " + worker;
  return traits.engine_noun + " " + rank + (worker.empty() ? "" : " of worker " + worker);
}

// The figures of one scheduler, or of all for "".
SchedulerReading ReadScheduler(const engines::MetricsTraits& traits, const engines::SeriesReader& page,
                               const std::string& name) {
  const auto own = [&](engines::SeriesList list) {
    if (!name.empty()) std::erase_if(list, [&](const auto* series) { return SchedulerName(traits, *series) != name; });
    return list;
  };
  const auto values = [&](const engines::SeriesList& list) {
    std::vector<double> latest;
    for (const metrics::Series* series : own(list)) latest.push_back(series->latest.values[0]);
    return latest;
  };
  const auto sum = [&](engines::Vital vital) { return page.Sum(own(page.Of(vital))).value_or(0); };
  return {.progress = values(page.AllOf(traits.progress)),
          .heartbeats = values(page.Named(traits.heartbeat)),
          .running = sum(engines::Vital::kRunning),
          .waiting = sum(engines::Vital::kWaiting),
          .input_tokens = sum(engines::Vital::kInputTokens),
          .output_tokens = sum(engines::Vital::kOutputTokens),
          .arrivals = page.Sum(own(page.AllOf(traits.arrivals))).value_or(0),
          .ended = sum(engines::Vital::kRequests),
          .is_rank = !name.empty(),
          .gauge_lag = Scaled(kSecond, traits.idle_lag_s)};
}

}  // namespace

void StallWatch::ReadPage(const metrics::Store& store, const engines::Engine* engine, const Surroundings& around,
                          Nanos now) {
  if (engine == nullptr) {
    schedulers_.clear();
    pauses_ = {};  // A server that has gone is not paused.
    return;
  }
  engine_ = engine;
  const engines::SeriesReader page(store, traits());
  pauses_.ReadPage(traits(), page);

  std::map<std::string, const metrics::Series*> present;
  const engines::SeriesList progress = page.AllOf(traits().progress);
  for (const metrics::Series* series : progress) present[SchedulerName(traits(), *series)] = series;
  if (present.size() == 1) present.clear();  // One rank is the whole server.
  if (!progress.empty()) present[""] = progress.front();
  std::erase_if(schedulers_, [&](const auto& entry) { return !present.contains(entry.first); });
  for (const auto& [name, series] : present) {
    Scheduler& scheduler = schedulers_.try_emplace(name, Scheduler{StallDetector(threshold_)}).first->second;
    scheduler.reading = ReadScheduler(traits(), page, name);
    if (!name.empty()) scheduler.rank = metrics::TagValue(series->latest.tags, traits().engine_label);
    scheduler.worker = metrics::TagValue(series->latest.tags, traits().worker_label);
  }
  UpdateDetectors(around, now);
}

void StallWatch::PageTimedOut(const Surroundings& around, Nanos now) {
  for (auto& [name, scheduler] : schedulers_) scheduler.reading.page_blocked = true;
  UpdateDetectors(around, now);
}

void StallWatch::UpdateDetectors(const Surroundings& around, Nanos now) {
  for (auto& [name, scheduler] : schedulers_) {
    SchedulerReading& reading = scheduler.reading;
    reading.paused = pause() != Pause::kNone;
    reading.connections = around.connections;
    reading.activity = scheduler.worker.empty() ? around.activity(scheduler.rank) : Activity::kUnknown;
    // Such a page blocks in every long step, so we cannot see what the step began with.
    if (reading.page_blocked && traits().page_waits && reading.activity == Activity::kNone)
      reading.activity = Activity::kUnknown;
    if (name.empty()) reading.answers = answered_ns_ != 0 && now - answered_ns_ <= kAnswerHoldsFor;
    if (name.empty() && !traits().request_routes.empty()) {
      reading.arrivals = logged_requests_;
      reading.arrivals_are_logged = true;
    }
    scheduler.detector.Update(reading, now);
  }
}

void StallWatch::ReadConsole(console::Stream stream, std::string_view bytes) {
  for (const std::string& route : access_log_.Feed(stream, bytes, traits().access_line)) {
    pauses_.NoteCall(traits(), route);
    // --root-path puts a prefix before each route.
    if (std::ranges::any_of(traits().request_routes, [&](const std::string& known) { return route.ends_with(known); }))
      ++logged_requests_;
  }
}

void StallWatch::NoteAnswer(bool is_paused, Nanos now) {
  pauses_.NoteAnswer(is_paused);
  answered_ns_ = now;
}

void StallWatch::Forgive(Nanos now) {
  for (auto& [name, scheduler] : schedulers_) scheduler.detector.Forgive(now);
}

StallDetector::Phase StallWatch::phase() const {
  using Phase = StallDetector::Phase;
  if (schedulers_.empty()) return Phase::kIdle;
  const Phase whole = schedulers_.begin()->second.detector.status().phase;
  Phase gravest = Phase::kIdle;
  for (const Trouble& trouble : Troubles()) gravest = std::max(gravest, trouble.phase);
  return gravest == Phase::kIdle ? whole : gravest;
}

Nanos StallWatch::LongestWait() const {
  Nanos longest = 0;
  for (const auto& [name, scheduler] : schedulers_) longest = std::max(longest, scheduler.detector.status().length);
  return longest;
}

std::vector<StallWatch::Trouble> StallWatch::Troubles() const {
  using Phase = StallDetector::Phase;
  if (schedulers_.empty()) return {};
  const StallDetector::Status& whole = schedulers_.begin()->second.detector.status();
  if (whole.phase == Phase::kStaleGauges) return {};
  std::vector<Trouble> ranks;
  for (const auto& [name, scheduler] : schedulers_) {
    const StallDetector::Status& status = scheduler.detector.status();
    // Ranks that share experts step together, so all wait while any is in a long step.
    const bool waits_for_another = whole.phase == Phase::kLongStep && status.activity != Activity::kStopped;
    if (!name.empty() && status.phase >= Phase::kSuspected && !waits_for_another) ranks.push_back({status, name});
  }
  const bool is_worse = std::ranges::none_of(ranks, [&](const Trouble& rank) { return rank.phase >= whole.phase; });
  if (whole.phase >= Phase::kSuspected && (is_worse || ranks.size() + 1 == schedulers_.size())) return {{whole, ""}};
  return ranks;
}

bool StallWatch::HasWorkingWorker() const {
  std::map<std::string, bool> has_stalled;
  for (const auto& [name, scheduler] : schedulers_) {
    if (name.empty() || scheduler.worker.empty()) continue;
    has_stalled[scheduler.worker] |= scheduler.detector.status().phase == StallDetector::Phase::kStalled;
  }
  return std::ranges::any_of(has_stalled, [](const auto& worker) { return !worker.second; });
}

}  // namespace stepscope::observer
