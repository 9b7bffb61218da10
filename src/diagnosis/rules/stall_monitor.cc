#include "diagnosis/rules/stall_monitor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/text.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::rules {
namespace {

using findings::Finding, findings::Kind;
using Phase = StallDetector::Phase;

// The scheduler is queried once a second, so an older answer is out of date.
constexpr Nanos kAnswerHoldsFor = 3 * kSecond;

// Returns a name such as "Engine 1", or "" for a series that belongs to no single rank or worker.
std::string SchedulerName(const engines::MetricsTraits& traits, const metrics::Series& series) {
  const std::string rank(metrics::TagValue(series.latest.tags, traits.engine_label));
  const std::string worker(metrics::TagValue(series.latest.tags, traits.worker_label));
  if (rank.empty()) return worker.empty() ? "" : "Worker " + worker;
  return traits.engine_noun + " " + rank + (worker.empty() ? "" : " of worker " + worker);
}

// Reads the figures of the named scheduler, or of the whole server for "".
SchedulerSample ReadScheduler(const engines::MetricsTraits& traits, const engines::SeriesReader& scrape,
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
  const auto sum = [&](engines::Vital vital) { return scrape.Sum(own(scrape.Of(vital))).value_or(0); };
  return {.progress = values(scrape.AllOf(traits.progress)),
          .heartbeats = values(scrape.Named(traits.heartbeat)),
          .running = sum(engines::Vital::kRunning),
          .waiting = sum(engines::Vital::kWaiting),
          .input_tokens = sum(engines::Vital::kInputTokens),
          .output_tokens = sum(engines::Vital::kOutputTokens),
          .arrivals = scrape.Sum(own(scrape.AllOf(traits.arrivals))).value_or(0),
          .ended = sum(engines::Vital::kRequests),
          .is_rank = !name.empty(),
          .gauge_lag = Scaled(kSecond, traits.idle_lag_s)};
}

Finding StallFinding(const std::string& name, const StallDetector::Status& status) {
  // These are in the order of Activity.
  constexpr const char* kActivities[] = {
      "Whether it is computing is not known.", "Nothing is being computed for them.",
      "A CPU or a GPU is busy, which fits both a long step and a spinning collective.", "It is still computing.",
      "One of the engine's processes has been stopped."};
  std::string evidence = fmt::format(
      "No token was produced for {}, with {} running{} {:.0f} waiting", FormatLongDuration(status.length),
      FormatCount(std::llround(status.running), "request"), status.unseen > 0 ? "," : " and", status.waiting);
  if (status.unseen > 0)
    evidence += fmt::format(" and {:.0f} that {} not reached the scheduler", status.unseen,
                            status.unseen == 1 ? "has" : "have");
  evidence += status.scrape_blocked ? ". Requests for its metrics time out too. " : ". ";
  const bool stalled = status.phase == Phase::kStalled;
  return {.kind = stalled ? Kind::kStalled : Kind::kNoProgress,
          .severity = stalled ? findings::Severity::kError : findings::Severity::kWarning,
          .title = (name.empty() ? "The engine" : name) + (stalled ? " has stalled" : " is in a long step or has hung"),
          .evidence = evidence + kActivities[static_cast<int>(status.activity)],
          .action = stalled
                        ? "Read the stacks in the incident's evidence, and restart the server if it does not recover."
                        : "If this continues, read the stacks in the incident's evidence. If long prompts normally "
                          "take this long, raise --stall-after.",
          .subject = name,
          .since_ns = status.since_ns};
}

}  // namespace

void StallMonitor::AddScrape(const metrics::Store& store, const engines::Engine* engine, const HostView& host,
                             Nanos now) {
  if (engine == nullptr) {
    schedulers_.clear();
    pauses_ = {};  // A server that has gone is not paused.
    return;
  }
  engine_ = engine;
  const engines::SeriesReader scrape(store, traits());
  pauses_.AddScrape(traits(), scrape);

  std::map<std::string, const metrics::Series*> present;
  const engines::SeriesList progress = scrape.AllOf(traits().progress);
  for (const metrics::Series* series : progress) present[SchedulerName(traits(), *series)] = series;
  if (present.size() == 1) present.clear();  // One rank is the whole server.
  if (!progress.empty()) present[""] = progress.front();
  std::erase_if(schedulers_, [&](const auto& entry) { return !present.contains(entry.first); });
  for (const auto& [name, series] : present) {
    Scheduler& scheduler = schedulers_.try_emplace(name, Scheduler{StallDetector(threshold_)}).first->second;
    scheduler.sample = ReadScheduler(traits(), scrape, name);
    if (!name.empty()) scheduler.rank = metrics::TagValue(series->latest.tags, traits().engine_label);
    scheduler.worker = metrics::TagValue(series->latest.tags, traits().worker_label);
  }
  UpdateDetectors(host, now);
}

void StallMonitor::AddTimeout(const HostView& host, Nanos now) {
  for (auto& [name, scheduler] : schedulers_) scheduler.sample.scrape_blocked = true;
  UpdateDetectors(host, now);
}

void StallMonitor::UpdateDetectors(const HostView& host, Nanos now) {
  for (auto& [name, scheduler] : schedulers_) {
    SchedulerSample& sample = scheduler.sample;
    sample.paused = pause() != Pause::kNone;
    sample.connections = host.connections;
    sample.activity = scheduler.worker.empty() ? host.activity(scheduler.rank) : Activity::kUnknown;
    // This engine's metrics block during every long step, so it is not known what the step began with.
    if (sample.scrape_blocked && traits().scrape_waits && sample.activity == Activity::kNone)
      sample.activity = Activity::kUnknown;
    if (name.empty()) sample.answers = answered_ns_ != 0 && now - answered_ns_ <= kAnswerHoldsFor;
    if (name.empty() && !traits().request_routes.empty()) {
      sample.arrivals = logged_requests_;
      sample.arrivals_are_logged = true;
    }
    scheduler.detector.Update(sample, now);
  }
}

void StallMonitor::AddLogLine(std::string_view line) {
  constexpr std::size_t kMaxLength = 2000;  // A longer line is a logged request or a progress bar.
  if (line.size() > kMaxLength || !Contains(line, " HTTP/")) return;
  auto groups = traits().access_line.Match(line);
  if (!groups) return;
  const std::string& route = (*groups)["route"];
  pauses_.AddCall(traits(), route);
  // --root-path puts a prefix before each route.
  if (std::ranges::any_of(traits().request_routes, [&](const std::string& known) { return route.ends_with(known); }))
    ++logged_requests_;
}

void StallMonitor::AddPauseAnswer(bool is_paused, Nanos now) {
  pauses_.AddAnswer(is_paused);
  answered_ns_ = now;
}

void StallMonitor::ResetWait(Nanos now) {
  for (auto& [name, scheduler] : schedulers_) scheduler.detector.ResetWait(now);
}

StallDetector::Phase StallMonitor::phase() const {
  if (const std::vector<Finding> found = Findings(); !found.empty())
    return std::ranges::count(found, Kind::kStalled, &Finding::kind) > 0 ? Phase::kStalled : Phase::kSuspected;
  return schedulers_.empty() ? Phase::kIdle : schedulers_.begin()->second.detector.status().phase;
}

Nanos StallMonitor::LongestWait() const {
  Nanos longest = 0;
  for (const auto& [name, scheduler] : schedulers_) longest = std::max(longest, scheduler.detector.status().length);
  return longest;
}

std::vector<Finding> StallMonitor::Findings() const {
  if (schedulers_.empty()) return {};
  const StallDetector::Status& whole = schedulers_.begin()->second.detector.status();
  if (whole.phase == Phase::kStaleGauges) return {};
  std::vector<Finding> ranks;
  Phase worst_rank = Phase::kIdle;
  for (const auto& [name, scheduler] : schedulers_) {
    const StallDetector::Status& status = scheduler.detector.status();
    // Ranks that share experts step together, so all wait while any is in a long step.
    const bool waits_for_another = whole.phase == Phase::kLongStep && status.activity != Activity::kStopped;
    if (name.empty() || status.phase < Phase::kSuspected || waits_for_another) continue;
    ranks.push_back(StallFinding(name, status));
    worst_rank = std::max(worst_rank, status.phase);
  }
  const bool all_ranks = ranks.size() + 1 == schedulers_.size();
  if (whole.phase >= Phase::kSuspected && (whole.phase > worst_rank || all_ranks)) return {StallFinding("", whole)};
  return ranks;
}

bool StallMonitor::HasWorkingWorker() const {
  std::map<std::string, bool> has_stalled;
  for (const auto& [name, scheduler] : schedulers_) {
    if (name.empty() || scheduler.worker.empty()) continue;
    has_stalled[scheduler.worker] |= scheduler.detector.status().phase == Phase::kStalled;
  }
  return std::ranges::any_of(has_stalled, [](const auto& worker) { return !worker.second; });
}

}  // namespace stepscope::rules
