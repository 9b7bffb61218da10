#include "diagnosis/rules/limits.h"

#include <algorithm>

#include "diagnosis/rules/stall_detector.h"
#include "knowledge/engines/remedy_traits.h"

namespace stepscope::rules {
namespace {

using findings::Kind;

// A cache that is this full on average has little room for prefixes that no request is using.
constexpr double kCrowdedCache = 0.8;
// A shorter mean time in the queue is only the wait for the next steps.
constexpr double kMinQueueSeconds = 0.5;

bool ReservesOutput(const deployment::Server& server) {
  return server.engine != nullptr && server.engine->remedies.reserves_output;
}

// Returns whether the room for the running requests' future output, and one more prompt, can explain a refusal.
bool ReserveMayFillCache(const QueueTotals& queue, const deployment::Server& server) {
  if (!ReservesOutput(server) || queue.kv_usage.max() < 0.1) return false;
  const deployment::Limits& limits = server.limits;
  if (!limits.kv_tokens || !limits.context) return true;
  const double reserved = queue.plateau.running * server.engine->remedies.most_reserved_tokens;
  return reserved + static_cast<double>(*limits.context) >=
         (1 - queue.kv_usage.max()) * static_cast<double>(*limits.kv_tokens);
}

bool HasOtherLimits(const deployment::Server& server) {
  return server.engine != nullptr && server.settings.Matches(server.engine->remedies.other_limits);
}

// Without a known limit, a number of running requests that never rises while others wait is the sign of one.
bool StaysAtOneLevel(const Stretch& stretch, const deployment::Server& server) {
  const Plateau& plateau = stretch.queue.plateau;
  const bool requests_turned_over = stretch.first_token.count >= plateau.running;
  const bool is_highest = plateau.running * server.limits.schedulers >= 0.97 * stretch.running.max();
  return !server.limits.max_running && is_highest && plateau.running >= 1 &&
         plateau.samples >= (requests_turned_over ? 2 : 3) && plateau.seconds >= 0.6 * stretch.queue.seconds;
}

// Histograms show a queue that came and went between two scrapes.
bool QueueTimeDominates(const Stretch& stretch) {
  return stretch.queue_time.mean() >= kMinQueueSeconds && stretch.queue_time.mean() >= 0.5 * stretch.first_token.mean();
}

// The mean time of the queue's weight is a third of the way through a steady drain, and half way through a level queue.
// A queue also counts as draining while it does not grow and the batch is still filling up, as after a cold start.
bool QueueDrains(const Stretch& stretch) {
  const QueueTotals& queue = stretch.queue;
  const bool batch_fills = queue.running.last() >= 1.4 * queue.running.mean();
  return queue.moment < (batch_fills ? 0.55 : 0.44) * stretch.length() * queue.waiting.sum();
}

bool IsOverloaded(const Stretch& stretch) {
  constexpr double kMinSeconds = 60, kLongestBurst = 300;
  return stretch.queue.seconds >= std::max(kMinSeconds, 0.8 * stretch.busy) &&
         (!QueueDrains(stretch) || stretch.queue.seconds >= kLongestBurst);
}

}  // namespace

QueueCause FindQueueCause(const Stretch& stretch, const deployment::Server& server) {
  using enum QueueCause;
  const QueueTotals& queue = stretch.queue;
  if (stretch.preemptions > 0) return kKvCache;
  const auto mostly = [&](double seconds) { return seconds >= queue.seconds / 2; };
  // A full cache admits a request whenever another ends, so its queue comes and goes.
  const double min_share = mostly(queue.full_cache) ? 0.25 : 0.5;
  if (queue.seconds == 0 || queue.seconds < min_share * stretch.busy)
    return QueueTimeDominates(stretch) ? kNotKnown : kNoQueue;
  if (mostly(queue.for_peer)) return kNotKnown;
  if (mostly(queue.full_cache + queue.at_limit)) return queue.full_cache > queue.at_limit ? kKvCache : kRequestLimit;
  // A reading can fall between a request's end and the next admission, and SGLang's gauge keeps such a value for up to
  // 40 steps. So a limit that is reached now and then, beside a lasting queue, is the cause.
  if (queue.at_limit >= 0.1 * queue.seconds && queue.at_limit > queue.full_cache) return kRequestLimit;
  // For the same reason, a cache that keeps filling up is the cause even if most readings show room.
  if (queue.full_cache >= 0.3 * queue.seconds) return kKvCache;
  if (StaysAtOneLevel(stretch, server)) {
    const bool has_room = queue.kv_usage.max() < (ReservesOutput(server) ? 0.4 : 0.7);
    // One or two long prompts at a time also make a level, as do other limits.
    const bool may_be_prefill = queue.plateau.running < 3 && queue.refused == 0;
    return has_room && !may_be_prefill && !HasOtherLimits(server) ? kRequestLimit : kNotKnown;
  }
  if (mostly(queue.refused + queue.full_cache)) {
    const bool may_be_reserved = ReserveMayFillCache(queue, server);
    return may_be_reserved && server.limits.max_running && !HasOtherLimits(server) ? kKvCache : kNotKnown;
  }
  // On a busy server, a few requests are always waiting for the next step.
  if (queue.waiting.mean() < std::max(2.0, 0.1 * queue.running.mean())) return kNoQueue;
  if (stretch.queue_time.count > 0 && stretch.queue_time.mean() < kMinQueueSeconds) return kNoQueue;
  return mostly(queue.prefilling) && !HasOtherLimits(server) ? kPrefill : kNotKnown;
}

std::vector<Kind> FindCapacityLimits(const Stretch& stretch, const deployment::Server& server) {
  std::vector<Kind> kinds;
  const QueueCause cause = FindQueueCause(stretch, server);
  if (cause == QueueCause::kRequestLimit) kinds = {Kind::kRequestLimit};
  if (cause == QueueCause::kKvCache) kinds = {Kind::kKvCapacity};
  if (cause == QueueCause::kNotKnown) kinds = {Kind::kQueueing};
  if (cause == QueueCause::kPrefill) {
    if (IsOverloaded(stretch)) {
      kinds = {Kind::kOverload};
    } else if (!QueueDrains(stretch) && stretch.waiting.last() >= stretch.queue.waiting.mean()) {
      kinds = {Kind::kQueueing};  // It is too early to tell a burst from an overload.
    }
  }
  if (!EvictsPrefixes(stretch)) return kinds;
  // Prefill that repeats evicted work is not useful work, so it is no overload.
  if (cause != QueueCause::kKvCache && cause != QueueCause::kRequestLimit) return {Kind::kCacheEviction};
  // Beside a long queue, computing a prompt again is the smaller part of a request's wait.
  const bool queue_is_long = stretch.waiting.mean() >= 0.25 * stretch.running.mean();
  kinds.insert(queue_is_long ? kinds.end() : kinds.begin(), Kind::kCacheEviction);
  return kinds;
}

bool EvictsPrefixes(const Stretch& stretch) {
  return stretch.kv_usage.mean() >= kCrowdedCache && stretch.ShareOfBusy(stretch.lost_hits) >= 0.4;
}

double UnexplainedFirstTokenSeconds(const Stretch& stretch) {
  if (stretch.queue_time.count == 0 || stretch.prefill_time.count == 0) return 0;
  const double each = stretch.first_token.mean() - stretch.queue_time.mean() - stretch.prefill_time.mean();
  return std::max(0.0, each) * stretch.first_token.count;
}

bool HasLongPrefills(const Stretch& stretch) {
  if (stretch.ShareOfBusy(stretch.long_prefills.seconds) >= 0.05) return true;
  // In the histograms, a minority of slow prefills must have left its mark on other requests. Preemption leaves the
  // same.
  const LatencyTotals &prefills = stretch.prefill_time, &gaps = stretch.between_tokens;
  if (prefills.slow_count == 0 || prefills.slow_count > prefills.count / 2 || stretch.preemptions > 0) return false;
  const bool stalls_decoding =
      gaps.slow_count > 0 && gaps.slow_count < gaps.count / 2 && gaps.slow_seconds >= 0.05 * gaps.seconds;
  // In a burst of short prompts, the requests with a slow first token are those with a slow prefill or a long queue
  // time.
  const double bystanders = stretch.first_token.slow_count - prefills.slow_count - stretch.queue_time.slow_count;
  const bool delays_others = bystanders >= prefills.slow_count / 2 &&
                             UnexplainedFirstTokenSeconds(stretch) >= 0.2 * stretch.first_token.seconds;
  return stalls_decoding || delays_others;
}

bool HasSlowedDown(const Stretch& stretch) {
  return stretch.steps.worst.batch > 0 && stretch.steps.slow >= 0.7 * stretch.steps.compared;
}

// Saved evidence does not show whether the server was computing, so this is the detector's limit for that case.
bool HasStalled(const Stretch& stretch) {
  return stretch.longest_stall >= StallDetector::kQuietLimit * Share(StallDetector::kDefaultThreshold, kSecond);
}

bool ProvesStall(const Stretch& stretch) {
  // A hung vLLM reports one or two empty intervals, and then nothing. Tokens after them show that it went on.
  return stretch.stalled > 0 && (stretch.stalled >= stretch.silent || !(stretch.output_tokens > 0));
}

bool MissesGraphs(const Stretch& stretch) { return stretch.ShareOfBusy(stretch.eager) >= 0.5; }

bool WastesDrafts(const Stretch& stretch) {
  if (!stretch.accept_length.known()) return false;
  const double accepted = stretch.accept_length.mean() - 1, drafted = stretch.draft_length.mean();
  return stretch.accept_length.mean() < kMinUsefulAcceptLength || (drafted >= 4 && accepted < 0.2 * drafted);
}

bool HasHostPauses(const Stretch& stretch) {
  const double longest = std::max(stretch.collections.longest, stretch.compilations.longest);
  return longest >= 1 ||
         (longest >= 0.1 && stretch.ShareOfBusy(stretch.collections.seconds + stretch.compilations.seconds) >= 0.01);
}

}  // namespace stepscope::rules
