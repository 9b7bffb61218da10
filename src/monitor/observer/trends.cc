#include "monitor/observer/trends.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/statistics.h"
#include "monitor/observer/vitals.h"

namespace stepscope::observer {
namespace {

constexpr Nanos kBlock = 5 * kSecond;
constexpr std::size_t kMostBaseline = 720, kFewestAlike = 4;
constexpr double kLikeLoad = 1.5;
// A block is bad above both: so many times the baseline's median, and its 95th percentile.
constexpr double kOverMedian = 2, kOverHighest = 1.5;
constexpr int kBadBlocksToRaise = 3, kBadBlocksToAccept = 360;
constexpr double kFewestGaps = 10, kFewestFirstTokens = 3;
// The requests that a stall, a pause or a capture held up report their latencies afterwards.
constexpr Nanos kAftermath = 20 * kSecond;
constexpr std::size_t kGrowingBlocks = 6;
constexpr double kLeastGrowth = 8;

}  // namespace

void Trends::Watch::Judge(const std::optional<Reading>& reading, Nanos start) {
  if (!reading) {
    bad_blocks = 0;
    return;
  }
  std::vector<double> alike;
  for (const Reading& old : baseline) {
    // A heavier load than this one can only make the baseline more lenient.
    const bool like_requests =
        reading->requests <= kLikeLoad * old.requests + 0.5 && old.requests <= 2 * kLikeLoad * reading->requests + 1;
    if (like_requests && reading->prefill <= kLikeLoad * old.prefill + 1) alike.push_back(old.seconds);
  }
  const double usual = Median(alike);
  const bool bad =
      alike.size() >= kFewestAlike &&
      reading->seconds > std::max({kOverMedian * usual, kOverHighest * Quantile(alike, 0.95), usual + least_rise_s});
  bad_blocks = bad ? bad_blocks + 1 : 0;
  if (bad_blocks == 1) since_ns = start;
  if (bad) {
    evidence = fmt::format("{} is {} on average, against {} earlier at a like load of {:.0f} at once.", name,
                           FormatDuration(Scaled(kSecond, reading->seconds)), FormatDuration(Scaled(kSecond, usual)),
                           std::max(1.0, reading->requests));
  }
  // After half an hour it is how the server is.
  if (bad_blocks > kBadBlocksToAccept) baseline.clear();
  if (!bad) baseline.push_back(*reading);
  if (baseline.size() > kMostBaseline) baseline.pop_front();
}

void Trends::EndBlock(const State& state, Nanos now) {
  const Vitals vitals = MeasureVitals(state.store, state.store.Last(now - block_start_ns_, now));
  const bool counts = disturbed_ns_ == 0 || now - disturbed_ns_ > kAftermath;
  const double running = running_ / ticks_, waiting = waiting_ / ticks_;
  const double input = vitals.input_tokens_per_second.value_or(0) * Share(now - block_start_ns_, kSecond);
  const auto reading = [&](const Latencies& latencies, double fewest, double requests) {
    return counts && latencies.count >= fewest && latencies.mean
               ? std::optional(Reading{*latencies.mean, requests, input / latencies.count})
               : std::nullopt;
  };
  // SGLang sets its gauges only every 40 steps. By Little's law, the time that requests spent gives their number too.
  const auto at_once = [&](const Latencies& latencies) {
    return latencies.count * latencies.mean.value_or(0) / Share(now - block_start_ns_, kSecond);
  };
  const double decoding = std::max(running, at_once(vitals.between_tokens));
  between_tokens_.Judge(reading(vitals.between_tokens, kFewestGaps, decoding), block_start_ns_);
  first_token_.Judge(
      reading(vitals.first_token, kFewestFirstTokens, decoding + std::max(waiting, at_once(vitals.first_token))),
      block_start_ns_);

  if (!counts) queues_.clear();
  queues_.push_back(waiting);
  if (queues_.size() > kGrowingBlocks) queues_.pop_front();
  if (queues_.size() < kGrowingBlocks || waiting <= queues_[kGrowingBlocks - 3]) {
    growing_.reset();
  } else if (!growing_ && std::ranges::adjacent_find(queues_, std::greater_equal()) == queues_.end() &&
             waiting - queues_.front() >= kLeastGrowth) {
    const Nanos span = static_cast<Nanos>(kGrowingBlocks) * (now - block_start_ns_);
    growing_ = {.code = "queue_growing",
                .severity = Severity::kWarning,
                .title = "The queue keeps growing",
                .evidence = fmt::format("From {:.0f} to {:.0f} waiting within {}, with {:.0f} running.",
                                        queues_.front(), waiting, FormatLongDuration(span), running),
                .action =
                    "More requests arrive than it serves. Add a replica or shed load; `stepscope tune` may find a line "
                    "that serves more.",
                .since_ns = now - span};
  }
}

void Trends::Check(const State& state, Nanos now, std::vector<Finding>& out) {
  if (state.engine.state == EngineState::kStarting) return;
  if (state.IsExcused(now, kSecond) || !state.GaugesShowLoad() ||
      state.stalls.LongestWait() >= state.stalls.threshold())
    disturbed_ns_ = now;
  const Vitals vitals = MeasureVitals(state.store, {});
  if (block_start_ns_ == 0) block_start_ns_ = now;
  ticks_ += 1;
  running_ += vitals.running.value_or(0);
  waiting_ += vitals.waiting.value_or(0);
  // Ticks come a little early or late.
  if (now - block_start_ns_ >= kBlock - kBlock / 50) {
    EndBlock(state, now);
    block_start_ns_ = now;
    ticks_ = running_ = waiting_ = 0;
  }
  if (growing_) out.push_back(*growing_);
  for (const Watch* watch : {&between_tokens_, &first_token_}) {
    if (watch->bad_blocks < kBadBlocksToRaise) continue;
    out.push_back({.code = "latency_high",
                   .severity = Severity::kWarning,
                   .title = "Latency has left its baseline",
                   .evidence = watch->evidence,
                   .action = "Look for another incident at the same time, or for longer contexts. `stepscope profile "
                             "--url URL --profile-workload none` shows where a step's time goes.",
                   .since_ns = watch->since_ns});
    break;
  }
}

}  // namespace stepscope::observer
