#include "diagnosis/rules/limit_monitor.h"

#include <algorithm>
#include <numeric>

#include "diagnosis/rules/describe.h"
#include "diagnosis/rules/limits.h"

namespace stepscope::rules {
namespace {

using findings::Finding, findings::Kind;

// A queue, or a limit that is not shown yet, continues after a gap of up to this length.
constexpr Nanos kMaxGap = 3 * kSecond;

// Returns how long a limit must last before it is shown. An overload has lasted for a minute by its definition, and
// preemptions, pauses and long prefills are events. A request limit takes longer to infer than to recognise.
Nanos HoldTime(Kind kind, bool preempts, const deployment::Server& server) {
  if (preempts || kind == Kind::kOverload || kind == Kind::kHostPause || kind == Kind::kLongPrefill) return 0;
  if (kind == Kind::kKvCapacity) return 3 * kSecond;
  if (kind == Kind::kRequestLimit && server.limits.max_running) return 5 * kSecond;
  return kind == Kind::kQueueing ? 60 * kSecond : 10 * kSecond;
}

// These follow from settings that the user may have chosen on purpose, so they should not set off an alert.
bool IsAdvice(Kind kind) {
  return kind == Kind::kGraphsMissed || kind == Kind::kSpeculation || kind == Kind::kLongPrefill;
}

}  // namespace

bool ExplainsQueue(Kind kind) {
  return kind == Kind::kRequestLimit || kind == Kind::kKvCapacity || kind == Kind::kOverload || kind == Kind::kQueueing;
}

bool IsRoutineLimit(Kind kind) {
  return (ExplainsQueue(kind) && kind != Kind::kKvCapacity) || IsAdvice(kind) || kind == Kind::kCacheEviction ||
         kind == Kind::kSlowdown || kind == Kind::kHostPause;
}

void LimitMonitor::AddSample(const vitals::Sample& sample, const deployment::Server& server) {
  constexpr Nanos kKeptFor = 120 * kSecond, kMinBlock = 900 * kMillisecond;
  builder_.Add(sample, server, latest_ = {});
  if (blocks_.empty() || blocks_.back().end_ns - blocks_.back().start_ns >= kMinBlock) blocks_.emplace_back();
  blocks_.back().Append(latest_);
  while (sample.time_ns - blocks_.front().end_ns > kKeptFor) blocks_.pop_front();
  most_running_ = std::max(most_running_, latest_.running.max());
  if (latest_.queue.seconds > 0) {
    if (queue_since_ns_ == 0) queue_since_ns_ = latest_.start_ns;
    waited_ns_ = sample.time_ns;
  } else if (sample.time_ns - waited_ns_ > kMaxGap) {
    queue_since_ns_ = 0;
  }
}

Stretch LimitMonitor::After(Nanos time) const {
  Stretch all;
  for (const Stretch& block : blocks_) {
    if (std::midpoint(block.start_ns, block.end_ns) > time || &block == &blocks_.back()) all.Append(block);
  }
  return all;
}

void LimitMonitor::Confirm(Kind kind, const Stretch& stretch, const deployment::Server& server) {
  constexpr Nanos kDescribeEvery = 5 * kSecond;
  const Nanos now = latest_.end_ns;
  const bool preempts = kind == Kind::kKvCapacity && stretch.preemptions > 0;
  std::erase_if(limits_, [&](const Limit& each) { return each.kind == kind && each.preempts != preempts; });
  auto limit = std::ranges::find(limits_, kind, &Limit::kind);
  if (limit == limits_.end()) {
    limit = limits_.insert(limit, {.kind = kind, .preempts = preempts, .since_ns = now});
  } else {
    limit->held += now - latest_.start_ns;
  }
  limit->confirmed_ns = now;
  if (limit->held >= HoldTime(kind, preempts, server) &&
      (!limit->finding || now - limit->described_ns >= kDescribeEvery)) {
    limit->finding = DescribeLimit(kind, stretch, server);
    limit->finding->since_ns = limit->since_ns;
    if (kind == Kind::kOverload) limit->finding->since_ns = stretch.start_ns;
    if (IsAdvice(kind)) limit->finding->severity = findings::Severity::kNote;
    limit->described_ns = now;
  }
  // The limits keep the order in which they were confirmed.
  std::rotate(limit, limit + 1, limits_.end());
}

void LimitMonitor::ConfirmLimits(const vitals::Sample& sample, const deployment::Server& server) {
  constexpr Nanos kRecent = 30 * kSecond;
  constexpr double kFullAfterPreemption = 0.8, kMinBusySeconds = 10;
  Stretch recent = After(sample.time_ns - kRecent);
  // Some engines report how many requests are preempted now, and not how often it has happened.
  if (!(recent.preemptions > 0) && sample.vitals.kv_cache_usage >= kFullAfterPreemption)
    recent.preemptions = sample.vitals.paused;
  // A server that makes no progress has a finding of its own, and its queue says nothing about its limits.
  const bool is_working = latest_.busy > 0 && latest_.stalled == 0 && !sample.disturbed;
  std::vector<Kind> kinds;
  if (recent.preemptions > 0 || latest_.queue.full_cache > 0) {
    // The latest sample decides about a full cache, which is urgent and may follow a long queue of another kind.
    kinds = {Kind::kKvCapacity};
    Confirm(Kind::kKvCapacity, recent.preemptions > 0 ? recent : latest_, server);
  } else if (is_working && latest_.queue.seconds > 0) {
    Stretch queue = After(queue_since_ns_);
    queue.preemptions.reset();            // Any that it has are over half a minute old.
    queue.running.Add(most_running_, 0);  // A level that the server has ever exceeded is not its limit.
    kinds = FindCapacityLimits(queue, server);
    // A window that moves on every second will at some time hold few readings at the limit, just by chance.
    if (queue.queue.at_limit > 0) std::ranges::replace(kinds, Kind::kOverload, Kind::kRequestLimit);
    for (const Kind kind : kinds) Confirm(kind, queue, server);
  }
  if (!is_working) return;
  if (HasHostPauses(recent) && recent.busy >= kMinBusySeconds) Confirm(Kind::kHostPause, recent, server);
  if (std::ranges::count(kinds, Kind::kCacheEviction) == 0 && EvictsPrefixes(recent))
    Confirm(Kind::kCacheEviction, recent, server);
  if (HasSlowedDown(recent)) Confirm(Kind::kSlowdown, recent, server);
  if (kinds.empty() && recent.busy >= kMinBusySeconds && HasLongPrefills(recent))
    Confirm(Kind::kLongPrefill, recent, server);
  if (MissesGraphs(recent)) Confirm(Kind::kGraphsMissed, recent, server);
  if (WastesDrafts(recent)) Confirm(Kind::kSpeculation, recent, server);
}

void LimitMonitor::ForgetEndedLimits() {
  constexpr Nanos kShownAfterLastSample = 10 * kSecond;
  const Nanos now = latest_.end_ns;
  const bool queue_is_explained = std::ranges::any_of(
      limits_, [&](const Limit& each) { return each.finding && each.confirmed_ns == now && ExplainsQueue(each.kind); });
  std::erase_if(limits_, [&](const Limit& limit) {
    if (limit.confirmed_ns == now) return false;
    // A preemption has already stayed for half a minute, and a queue has only one cause at a time.
    if (limit.preempts ||
        (ExplainsQueue(limit.kind) && (queue_since_ns_ == 0 || (limit.finding && queue_is_explained))))
      return true;
    return now - limit.confirmed_ns > (limit.finding ? kShownAfterLastSample : kMaxGap);
  });
}

std::vector<Finding> LimitMonitor::Check(const vitals::Sample& sample, const deployment::Server& server) {
  AddSample(sample, server);
  if (sample.starting || sample.requests_held) {
    limits_.clear();
  } else {
    ConfirmLimits(sample, server);
    ForgetEndedLimits();
  }
  std::vector<Finding> shown;
  for (const Limit& limit : limits_) {
    if (limit.finding) shown.push_back(*limit.finding);
  }
  return shown;
}

}  // namespace stepscope::rules
