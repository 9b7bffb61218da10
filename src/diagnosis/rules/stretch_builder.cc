#include "diagnosis/rules/stretch_builder.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace stepscope::rules {
namespace {

// Stands for the KV cache's size where that is not known and only proportions matter.
constexpr double kNominalKvTokens = 500'000;

void AddLatencies(const vitals::Latencies& latencies, LatencyTotals& totals) {
  if (latencies.count == 0) return;
  totals.Append(
      {latencies.count, latencies.count * latencies.mean.value_or(0), latencies.slow_count, latencies.slow_seconds});
}

void AddCounts(const vitals::Vitals& now, Stretch& stretch) {
  AddCount(stretch.input_tokens, now.input_tokens);
  AddCount(stretch.cached_tokens, now.cached_tokens);
  AddCount(stretch.output_tokens, now.output_tokens);
  AddCount(stretch.evicted_tokens, now.evicted_tokens);
  AddCount(stretch.preemptions, now.preemptions);
  AddLatencies(now.first_token, stretch.first_token);
  AddLatencies(now.between_tokens, stretch.between_tokens);
  AddLatencies(now.queue_time, stretch.queue_time);
  AddLatencies(now.prefill_time, stretch.prefill_time);
}

double BusiestRunning(const vitals::Vitals& now, const deployment::Limits& limits) {
  return now.busiest_running.value_or(now.running.value_or(0) / limits.schedulers);
}

double KvTokens(const deployment::Limits& limits) {
  return limits.kv_tokens > 0 ? static_cast<double>(*limits.kv_tokens) : kNominalKvTokens;
}

}  // namespace

Nanos StretchBuilder::StartOf(const vitals::Sample& sample) const {
  const Nanos start = sample.length > 0       ? std::max(load_.previous_ns, sample.time_ns - sample.length)
                      : load_.previous_ns > 0 ? load_.previous_ns
                                              : sample.time_ns - kMillisecond;
  return std::min(start, sample.time_ns - kMicrosecond);
}

void StretchBuilder::Add(const vitals::Sample& sample, const deployment::Server& server, Stretch& stretch) {
  // After some idle time, the load may be another one, with other prefixes. A light load has idle gaps of its own.
  constexpr double kHeavyLoad = 8;
  const Nanos new_load_after = (load_.hits.most_running >= kHeavyLoad ? 2 : 20) * kSecond;
  const vitals::Vitals& now = sample.vitals;
  const Nanos start = StartOf(sample);
  const double seconds = Share(sample.time_ns - start, kSecond);
  if (stretch.samples++ == 0) stretch.start_ns = start;
  stretch.end_ns = load_.previous_ns = sample.time_ns;
  AddCounts(now, stretch);
  const bool has_requests = now.running > 0 || now.waiting > 0;
  const bool has_tokens = now.input_tokens > 0 || now.output_tokens > 0;
  if (sample.starting || sample.requests_held || (!has_requests && !has_tokens && !(now.preemptions > 0))) {
    load_.stall = load_.waiting = 0;
    return AddPauses(sample, stretch);
  }
  if (start - load_.busy_ns > new_load_after) load_.hits = {};
  load_.hits.most_running = std::max(load_.hits.most_running, now.running.value_or(0));
  if (load_.first_busy_ns == 0) load_.first_busy_ns = start;
  load_.busy_ns = sample.time_ns;
  AddPauses(sample, stretch);

  stretch.busy += seconds;
  stretch.running.Add(now.running, seconds);
  stretch.waiting.Add(now.waiting, seconds);
  stretch.kv_usage.Add(now.kv_cache_usage, seconds);
  // During the chunks of a long prefill, some engines show progress only as a growing KV cache.
  const bool is_stalled = now.output_tokens == 0 && !has_tokens && now.kv_cache_usage == load_.kv_usage;
  if (sample.silent || is_stalled) {
    (sample.silent ? stretch.silent : stretch.stalled) += seconds;
    stretch.longest_stall = std::max(stretch.longest_stall, load_.stall += seconds);
    if (sample.silent) return;
  } else {
    load_.stall = 0;
  }
  stretch.accept_length.Add(now.accept_length, seconds);
  stretch.draft_length.Add(now.draft_length, seconds);
  if (now.waiting > 0) AddQueue(sample, seconds, server.limits, stretch);
  AddHits(now, seconds, server.limits, stretch);
  AddSteps(sample, seconds, server, stretch);
  load_.long_prefills.Add(sample, seconds, now.kv_cache_usage > load_.kv_usage, server.limits, stretch);
  load_.waiting = now.waiting.value_or(0);
  load_.kv_usage = now.kv_cache_usage;
}

void StretchBuilder::AddQueue(const vitals::Sample& sample, double seconds, const deployment::Limits& limits,
                              Stretch& stretch) const {
  // A request that ends leaves a gap until the next is admitted.
  constexpr double kNoRoomForNext = 0.95, kMinUsageWithoutRoom = 0.6, kNearLimit = 0.97;
  constexpr std::int64_t kSmallestShortLimit = 8;
  const vitals::Vitals& now = sample.vitals;
  QueueTotals& queue = stretch.queue;
  const double running = BusiestRunning(now, limits), usage = now.kv_cache_usage.value_or(0);
  queue.seconds += seconds;
  queue.running.Add(now.running, seconds);
  queue.waiting.Add(now.waiting, seconds);
  queue.kv_usage.Add(now.kv_cache_usage, seconds);
  queue.moment += *now.waiting * seconds * (Share(sample.time_ns - stretch.start_ns, kSecond) - seconds / 2);
  // The size of a prefill pass on an idle server says nothing about a limit on running requests, and nor does one
  // that had no room for more tokens.
  if (!sample.prefill || (sample.prefill->decoding > 0 && !sample.prefill->is_full))
    queue.plateau.Append({running, seconds, 1});

  const bool at_limit = limits.max_running > 0 && running >= kNearLimit * static_cast<double>(*limits.max_running);
  const bool next_does_not_fit =
      usage >= kMinUsageWithoutRoom && usage + usage / std::max(1.0, running) >= kNoRoomForNext;
  // A scheduler can count a chunked prompt twice, and then keeps the last place in the batch empty.
  const bool one_short =
      limits.max_running >= kSmallestShortLimit && running + 1 >= static_cast<double>(*limits.max_running);
  const bool full_states = sample.state_usage >= kFullCacheUsage;
  if (sample.waits_for_peer) {
    queue.for_peer += seconds;
  } else if (usage >= kFullCacheUsage || (next_does_not_fit && !at_limit && !full_states)) {
    queue.full_cache += seconds;
  } else if (at_limit || one_short || full_states) {
    queue.at_limit += seconds;
    if (full_states && !at_limit) queue.full_states += seconds;
  } else if (sample.decode_only) {
    if (load_.waiting > 0) queue.refused += seconds;
  } else if (now.input_tokens > 0 || now.kv_cache_usage > load_.kv_usage) {
    queue.prefilling += seconds;
  }
}

void StretchBuilder::AddHits(const vitals::Vitals& now, double seconds, const deployment::Limits& limits,
                             Stretch& stretch) {
  constexpr double kMinReuse = 0.1;
  Hits& hits = load_.hits;
  const double tokens = now.input_tokens.value_or(0), capacity = KvTokens(limits) * limits.schedulers;
  const double before = hits.rate;
  hits.tokens += tokens;
  if (now.cached_tokens && tokens > 0) {
    const double kept = capacity / (capacity + tokens);
    hits.recent_tokens = kept * hits.recent_tokens + tokens;
    hits.recent_cached = kept * hits.recent_cached + std::min(tokens, *now.cached_tokens);
    hits.rate = hits.recent_cached / hits.recent_tokens;
  } else if (now.hit_rate) {
    hits.rate = *now.hit_rate + (1 - *now.hit_rate) * now.external_hit_rate.value_or(0);
  } else if (hits.recent_tokens == 0) {
    return;
  }
  // A client's repeated test request gives a high rate that then only falls. That is no sign of shared prefixes.
  if (hits.rate > before && hits.tokens >= capacity / 2) hits.best = std::max(hits.best, hits.rate);
  stretch.hit_rate.Add(hits.rate, seconds);
  stretch.external_hit_rate.Add(now.external_hit_rate, seconds);
  stretch.best_hit_rate = std::max(stretch.best_hit_rate, hits.best);
  stretch.hit_rate_drop.Add(std::max(0.0, hits.best - hits.rate), seconds);
  if (hits.best >= kMinReuse && hits.rate <= hits.best / 2) stretch.lost_hits += seconds;
}

void StretchBuilder::AddPauses(const vitals::Sample& sample, Stretch& stretch) const {
  // The first requests of each shape compile their kernels on any server.
  constexpr Nanos kWarmUp = 300 * kSecond;
  if (sample.collector_pause > 0) stretch.collections.Add(Share(sample.collector_pause, kSecond));
  if (sample.compilations == 0) return;
  const bool is_warm =
      load_.first_busy_ns > 0 && sample.time_ns - sample.compiler_pause - load_.first_busy_ns > kWarmUp;
  const double seconds = Share(sample.compiler_pause, kSecond);
  (is_warm ? stretch.compilations : stretch.warm_up_compilations).Append({1.0 * sample.compilations, seconds, seconds});
}

void StretchBuilder::AddSteps(const vitals::Sample& sample, double seconds, const deployment::Server& server,
                              Stretch& stretch) {
  const vitals::Vitals& now = sample.vitals;
  const double batch = BusiestRunning(now, server.limits);
  if (!server.on_cpu && now.output_tokens > 0 && !sample.prefill) {
    const std::optional<std::int64_t>& captured = server.limits.max_graph_batch;
    const bool is_too_large = captured && batch * (1 + now.draft_length.value_or(0)) > static_cast<double>(*captured);
    const double eager = now.eager_share.value_or(is_too_large ? 1 : 0) * seconds;
    stretch.eager += eager;
    if (now.eager_share == 0) stretch.graphed_batch = std::max(stretch.graphed_batch, batch);
    if (eager > 0) stretch.eager_batch.Add(batch, eager);
  }
  if (!sample.steps || sample.disturbed) return;
  vitals::DecodeSteps steps = *sample.steps;
  stretch.steps.seconds.Add(Share(steps.step, kSecond), seconds);
  if (steps.context == 0) steps.context = now.kv_cache_usage.value_or(0) * kNominalKvTokens / std::max(1.0, batch);
  if (steps.context > 0) slowdown_.Add(steps, stretch.steps);
}

}  // namespace stepscope::rules
