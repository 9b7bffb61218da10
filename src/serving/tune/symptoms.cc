#include "serving/tune/symptoms.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/core/text.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/stretch_builder.h"
#include "diagnosis/vitals/decode_steps.h"
#include "diagnosis/vitals/scrape_reader.h"
#include "diagnosis/vitals/server_facts.h"
#include "knowledge/engines/metrics_traits.h"
#include "serving/profile/rank_layout.h"

namespace stepscope::tune {
namespace {

constexpr std::chrono::milliseconds kScrapeInterval(500);
constexpr double kBusyShareOfCore = 0.85;
// A latency limit holds the objective back if fewer than this share of the requests meet it.
constexpr double kMissedLimitAttainment = 0.9;

// The run's totals also cover the time before the first scrape and after the last.
void AddRunTotals(const bench::BenchRun& run, rules::Stretch& stretch) {
  if (run.server.preemptions) stretch.preemptions = run.server.preemptions;
  if (!run.server.queue_ms || !run.summary.ttft) return;
  stretch.queue_time = {.count = 1, .seconds = *run.server.queue_ms / 1000};
  stretch.first_token.count = std::max(1.0, stretch.first_token.count);
  stretch.first_token.seconds = stretch.first_token.count * run.summary.ttft->mean / 1000;
}

}  // namespace

std::set<engines::Symptom> FindLimitSymptoms(rules::Stretch scraped, const bench::BenchRun& run,
                                             const deployment::Server& server) {
  using enum engines::Symptom;
  using rules::QueueCause;
  AddRunTotals(run, scraped);
  const QueueCause cause = rules::FindQueueCause(scraped, server);
  const std::optional<std::int64_t>& limit = server.limits.max_running;
  const double slots = static_cast<double>(limit.value_or(0) * server.limits.schedulers);
  std::set<engines::Symptom> symptoms;
  if (cause == QueueCause::kKvCache) symptoms.insert(kKvCapacity);
  if (scraped.preemptions > 0) symptoms.insert(kPreemption);
  if (rules::EvictsPrefixes(scraped)) symptoms.insert(kCacheEviction);
  if (scraped.kv_usage.max() >= rules::kFullCacheUsage) symptoms.insert(kFullCache);

  // More requests at once than the limit must wait for it, unless something else is seen to stop them earlier.
  const bool exceeds_limit = limit && static_cast<double>(run.summary.peak_requests) > slots;
  const bool stops_earlier =
      (cause == QueueCause::kKvCache || cause == QueueCause::kPrefill) && scraped.running.max() < slots;
  if (cause == QueueCause::kRequestLimit || (exceeds_limit && !stops_earlier)) {
    symptoms.insert(kRequestLimit);
  } else if (cause != QueueCause::kKvCache &&
             (cause != QueueCause::kNoQueue || (!limit && scraped.queue.seconds > 0))) {
    // A trial is too short to tell an overload from a burst. Trying a flag is cheap, so a brief queue counts too if an
    // unknown limit may have caused it.
    symptoms.insert(kQueueing);
  }
  return symptoms;
}

SymptomDetector::SymptomDetector(const server::Server& server, deployment::Server description)
    : server_(server), description_(std::move(description)) {
  if (const auto listener = server.address().IsLoopback() ? os::FindListener(server.address().port) : std::nullopt)
    front_end_ = listener->pid;
  front_end_seconds_ = FrontEndSeconds();
  const engines::MetricsTraits& traits = server.engine().metrics;
  if (traits.path.empty()) return;
  scraper_ = std::jthread(
      [this, request = server.RequestTo(traits.path)](const std::stop_token& stop) { ScrapeUntil(stop, request); });
}

void SymptomDetector::ScrapeUntil(const std::stop_token& stop, net::Request request) {
  request.cancelled = [&stop] { return stop.stop_requested(); };
  vitals::ScrapeReader reader;
  rules::StretchBuilder builder;
  vitals::Sample previous;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  while (!std::condition_variable_any().wait_for(lock, stop, kScrapeInterval, request.cancelled)) {
    const net::Response scrape = net::Send(request);
    if (!scrape.ok()) continue;
    vitals::Sample sample{.time_ns = Scaled(kSecond, since_.Seconds())};
    sample.vitals = reader.Read(scrape.body, sample.time_ns);
    sample.length = sample.time_ns - previous.time_ns;
    vitals::AddServerFacts(reader.store(), description_);
    vitals::InferDecodeSteps(previous, description_.limits, sample);
    builder.Add(sample, description_, scraped_);
    previous = sample;
  }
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
  symptoms.merge(FindLimitSymptoms(scraped_, run, description_));
  add_if(FrontEndSeconds() - front_end_seconds_ > kBusyShareOfCore * since_.Seconds(), kBusyFrontEnd);
  add_if(misses_limit(requests::Latency::kTtft) || Contains(objective.field(), "ttft"), kSlowFirstToken);
  add_if(misses_limit(requests::Latency::kTpot) || Contains(objective.field(), "tpot") ||
             Contains(objective.field(), "itl"),
         kSlowTokens);
  add_if(objective.is_goodput() && profile::RankLayout(server_).count() > 1, kSpareGpus);
}

}  // namespace stepscope::tune
