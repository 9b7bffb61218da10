#include "serving/tune/symptoms.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/core/text.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "serving/profile/ranks.h"
#include "serving/tune/settings.h"

namespace stepscope::tune {
namespace {

constexpr std::chrono::milliseconds kBetweenReadings(500);
constexpr double kFullCacheUsage = 0.9, kBusyShareOfCore = 0.85;
constexpr double kQueueShareOfTtft = 0.25, kQueueShareOfReadings = 0.5;
constexpr double kMissedLimitAttainment = 0.9;

bool HasQueue(const bench::BenchRun& run, const Settings& settings) {
  if (run.summary.ttft && run.server.queue_ms > kQueueShareOfTtft * run.summary.ttft->mean) return true;
  return std::ranges::any_of(settings.engine().tuning.knobs, [&](const auto& entry) {
    if (!entry.second.limits_batch) return false;
    const std::optional<double> limit = settings.Number(entry.first);
    return limit && *limit * (entry.second.per_replica ? settings.Replicas() : 1) <
                        static_cast<double>(run.summary.peak_requests);
  });
}

}  // namespace

SymptomWatch::SymptomWatch(const server::Server& server, Settings settings)
    : server_(server), settings_(std::move(settings)) {
  if (const auto listener = server.address().IsLoopback() ? os::FindListener(server.address().port) : std::nullopt)
    front_end_ = listener->pid;
  front_end_seconds_ = FrontEndSeconds();
  const engines::MetricsTraits& traits = server.engine().metrics;
  if (traits.path.empty()) return;
  reader_ = std::jthread([this, &traits, request = server.RequestTo(traits.path)](const std::stop_token& stop) mutable {
    request.cancelled = [&stop] { return stop.stop_requested(); };
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!std::condition_variable_any().wait_for(lock, stop, kBetweenReadings, request.cancelled)) {
      const net::Response page = net::Send(request);
      if (!page.ok()) continue;
      const bench::ServerCounters counters(traits, page.body);
      ++readings_;
      with_queue_ += counters.Largest(engines::Vital::kWaiting) > 0 ? 1 : 0;
      cache_usage_ = std::max(cache_usage_, counters.Largest(engines::Vital::kKvCacheUsage));
    }
  });
}

double SymptomWatch::FrontEndSeconds() const {
  const std::optional<os::ProcessStat> stat = front_end_ > 0 ? os::ReadProcessStat("", front_end_) : std::nullopt;
  return stat ? stat->cpu_seconds() : 0;
}

void SymptomWatch::Finish(const bench::BenchRun& run, const Objective& objective,
                          std::set<engines::Symptom>& symptoms) {
  using enum engines::Symptom;
  reader_ = {};
  const auto add_if = [&](bool seen, engines::Symptom symptom) {
    if (seen) symptoms.insert(symptom);
  };
  const auto limits = [&](bench::Latency latency) {
    if (!objective.is_goodput() || !run.summary.goodput) return false;
    const auto attainment = run.summary.goodput->attainments.find(latency);
    return attainment != run.summary.goodput->attainments.end() && attainment->second < kMissedLimitAttainment;
  };
  add_if(HasQueue(run, settings_) || Share(with_queue_, readings_) > kQueueShareOfReadings, kQueueing);
  add_if(run.server.preemptions > 0, kPreemption);
  add_if(cache_usage_ >= kFullCacheUsage, kFullCache);
  add_if(FrontEndSeconds() - front_end_seconds_ > kBusyShareOfCore * since_.Seconds(), kBusyFrontEnd);
  add_if(limits(bench::Latency::kTtft) || Contains(objective.field(), "ttft"), kSlowFirstToken);
  add_if(limits(bench::Latency::kTpot) || Contains(objective.field(), "tpot") || Contains(objective.field(), "itl"),
         kSlowTokens);
  add_if(objective.is_goodput() && profile::Ranks(server_).count() > 1, kSpareGpus);
}

}  // namespace stepscope::tune
