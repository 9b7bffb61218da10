#include "diagnosis/rules/limit_monitor.h"

#include <algorithm>

#include "diagnosis/rules/describe.h"
#include "diagnosis/rules/limits.h"

namespace stepscope::rules {
namespace {

using findings::Finding, findings::Kind;

constexpr Nanos kKeptFor = 120 * kSecond, kRecent = 30 * kSecond;

// Returns how long a limit must last before it is shown. An overload has lasted for a minute by its definition.
Nanos HoldTime(const Finding& finding) {
  if (finding.kind == Kind::kKvCapacity) return finding.subject.empty() ? 3 * kSecond : 0;
  if (finding.kind == Kind::kQueueing) return 60 * kSecond;
  if (finding.kind == Kind::kRequestLimit) return 5 * kSecond;
  return finding.kind == Kind::kOverload || finding.kind == Kind::kHostPause ? 0 : 10 * kSecond;
}

}  // namespace

Stretch LimitMonitor::After(Nanos time) const {
  Stretch all;
  for (const Stretch& sample : samples_) {
    if ((sample.start_ns + sample.end_ns) / 2 > time || &sample == &samples_.back()) all.Append(sample);
  }
  return all;
}

std::vector<Finding> LimitMonitor::Check(const vitals::Sample& sample, const deployment::Server& server) {
  constexpr double kFullAfterPreemption = 0.8;
  builder_.Add(sample, server, samples_.emplace_back());
  while (sample.time_ns - samples_.front().end_ns > kKeptFor) samples_.pop_front();
  const bool waits = samples_.back().queue.seconds > 0;
  queue_since_ns_ = !waits ? 0 : queue_since_ns_ != 0 ? queue_since_ns_ : samples_.back().start_ns;
  std::vector<Finding> found;
  if (sample.starting || sample.requests_held) return found;
  const auto add = [&](Kind kind, const Stretch& stretch) {
    if (std::ranges::count(found, kind, &Finding::kind) > 0) return;
    found.push_back(DescribeLimit(kind, stretch, server));
    found.back().hold_ns = HoldTime(found.back());
  };

  Stretch recent = After(sample.time_ns - kRecent);
  // Some engines report how many requests are preempted now, and not how often it has happened.
  if (!(recent.preemptions > 0) && sample.vitals.kv_cache_usage >= kFullAfterPreemption)
    recent.preemptions = sample.vitals.paused;
  if (recent.preemptions > 0) add(Kind::kKvCapacity, recent);
  if (EvictsPrefixes(recent)) add(Kind::kCacheEviction, recent);
  if (waits) {
    // The latest sample decides about a full cache, which is urgent and may follow a long queue of another kind.
    if (samples_.back().queue.full_cache > 0) add(Kind::kKvCapacity, samples_.back());
    Stretch queue = After(queue_since_ns_);
    queue.preemptions.reset();
    // A stalled server's queue has its own finding.
    if (found.empty() && !sample.disturbed) {
      for (const Kind kind : FindCapacityLimits(queue, server)) add(kind, queue);
    }
  }
  if (sample.disturbed || recent.busy == 0) return found;
  if (found.empty() && HasLongPrefills(recent)) add(Kind::kLongPrefill, recent);
  if (HasSlowedDown(recent)) add(Kind::kSlowdown, recent);
  if (MissesGraphs(recent)) add(Kind::kGraphsMissed, recent);
  if (WastesDrafts(recent)) add(Kind::kSpeculation, recent);
  if (HasHostPauses(recent)) add(Kind::kHostPause, recent);
  return found;
}

}  // namespace stepscope::rules
