#include "serving/tune/symptoms.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/core/text.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "diagnosis/vitals/scrape_reader.h"
#include "knowledge/engines/metrics_traits.h"
#include "serving/profile/rank_layout.h"

namespace stepscope::tune {
namespace {

constexpr std::chrono::milliseconds kScrapeInterval(500);
constexpr double kBusyShareOfCore = 0.85;
// A latency limit holds the objective back if fewer than this share of the requests meet it.
constexpr double kMissedLimitAttainment = 0.9;

// A limit on running requests that is below the load causes a queue, even if the server has no metrics to show it.
bool LoadExceedsRequestLimit(const bench::BenchRun& run, const ServerSettings& settings) {
  return std::ranges::any_of(settings.engine().tuning.flags, [&](const auto& entry) {
    if (!entry.second.limits_batch) return false;
    const std::optional<double> limit = settings.CurrentValue(entry.first);
    return limit && *limit * (entry.second.per_replica ? settings.Replicas() : 1) <
                        static_cast<double>(run.summary.peak_requests);
  });
}

}  // namespace

SymptomDetector::SymptomDetector(const server::Server& server, ServerSettings settings)
    : server_(server), settings_(std::move(settings)) {
  if (const auto listener = server.address().IsLoopback() ? os::FindListener(server.address().port) : std::nullopt)
    front_end_ = listener->pid;
  front_end_seconds_ = FrontEndSeconds();
  const engines::MetricsTraits& traits = server.engine().metrics;
  if (traits.path.empty()) return;
  scraper_ = std::jthread([this, request = server.RequestTo(traits.path)](const std::stop_token& stop) mutable {
    request.cancelled = [&stop] { return stop.stop_requested(); };
    vitals::ScrapeReader reader;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!std::condition_variable_any().wait_for(lock, stop, kScrapeInterval, request.cancelled)) {
      if (const net::Response scrape = net::Send(request); scrape.ok()) saturation_.Add(reader.Read(scrape.body));
    }
  });
}

double SymptomDetector::FrontEndSeconds() const {
  const std::optional<os::ProcessStat> stat = front_end_ > 0 ? os::ReadProcessStat("", front_end_) : std::nullopt;
  return stat ? stat->cpu_seconds() : 0;
}

void SymptomDetector::Finish(const bench::BenchRun& run, const Objective& objective,
                             std::set<engines::Symptom>& symptoms) {
  using enum engines::Symptom;
  scraper_ = {};
  const auto add_if = [&](bool seen, engines::Symptom symptom) {
    if (seen) symptoms.insert(symptom);
  };
  const auto misses_limit = [&](requests::Latency latency) {
    if (!objective.is_goodput() || !run.summary.goodput) return false;
    const auto attainment = run.summary.goodput->attainments.find(latency);
    return attainment != run.summary.goodput->attainments.end() && attainment->second < kMissedLimitAttainment;
  };
  std::optional<double> queue_share;
  if (run.summary.ttft && run.server.queue_ms) queue_share = *run.server.queue_ms / run.summary.ttft->mean;
  add_if(saturation_.HasQueue(queue_share) || LoadExceedsRequestLimit(run, settings_), kQueueing);
  add_if(run.server.preemptions > 0, kPreemption);
  add_if(saturation_.HasFullCache(), kFullCache);
  add_if(FrontEndSeconds() - front_end_seconds_ > kBusyShareOfCore * since_.Seconds(), kBusyFrontEnd);
  add_if(misses_limit(requests::Latency::kTtft) || Contains(objective.field(), "ttft"), kSlowFirstToken);
  add_if(misses_limit(requests::Latency::kTpot) || Contains(objective.field(), "tpot") ||
             Contains(objective.field(), "itl"),
         kSlowTokens);
  add_if(objective.is_goodput() && profile::RankLayout(server_).count() > 1, kSpareGpus);
}

}  // namespace stepscope::tune
