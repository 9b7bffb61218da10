#include "diagnosis/rules/describe_capacity.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "base/core/numbers.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/remedies.h"
#include "diagnosis/rules/wording.h"

namespace stepscope::rules {

using deployment::Server, engines::Need, findings::Finding;

namespace {

// Returns text such as "40 requests waited on average (53 at most) while 22 ran".
std::string DescribeQueue(const QueueTotals& queue) {
  // Some logs show only that a request waited, and not how many did.
  if (queue.waiting.max() <= 1)
    return fmt::format("At least one request waited while {:.0f} ran", queue.running.mean());
  const bool varied = std::round(queue.waiting.max()) > std::round(queue.waiting.mean());
  return fmt::format("{} waited{} while {:.0f} ran", Count(queue.waiting.mean(), "request"),
                     varied ? fmt::format(" on average ({:.0f} at most)", queue.waiting.max()) : "",
                     queue.running.mean());
}

std::string DescribeQueueTime(const Stretch& stretch) {
  if (stretch.queue_time.count == 0 || stretch.first_token.mean() < stretch.queue_time.mean()) return "";
  return fmt::format(" The queue took {} of a mean TTFT of {}.", FormatSeconds(stretch.queue_time.mean()),
                     FormatSeconds(stretch.first_token.mean()));
}

std::string DescribeRoom(const Gauge& kv_usage) {
  return kv_usage.known() ? fmt::format(" The KV cache was at most {} full.", Percent(std::max(0.01, kv_usage.max())))
                          : "";
}

// Rounds up to a whole number with at most four significant bits, such as 80 or 2048.
double RoundUp(double value) {
  const double unit = std::max(1.0, std::exp2(std::floor(std::log2(std::max(1.0, value))) - 3));
  return std::ceil(value / unit) * unit;
}

const char* OnEachRank(const Server& server) {
  return server.limits.schedulers > 1 ? " on each data-parallel rank" : "";
}

// An engine lowers the request limit that it was asked for to the number of states that it has room for.
bool StatesCapRequests(const Stretch& stretch, const Server& server) {
  if (stretch.queue.full_states > stretch.queue.at_limit / 2) return true;
  if (server.engine == nullptr || !server.limits.max_running) return false;
  const engines::RemedyTraits& traits = server.engine->remedies;
  const std::optional<std::int64_t> asked = ParseNumber<std::int64_t>(server.settings.Value(traits.max_running_key));
  return !server.settings.Value(traits.states_key).empty() &&
         asked >= FlagValue(static_cast<double>(*server.limits.max_running + 1), server);
}

void DescribeWaitForPeer(const QueueTotals& queue, const Server& server, Finding& finding) {
  const bool is_prefill = server.role == deployment::ServerRole::kPrefill;
  const char* peer = is_prefill ? "decode" : "prefill";
  finding.subject = peer;
  finding.title = fmt::format("Requests wait for the {} workers", peer);
  finding.evidence =
      DescribeQueue(queue) +
      (is_prefill ? ". Most could not start because no decode worker had made room for them."
                  : ". Most of the KV cache in use was set aside for requests whose prefill had not arrived.");
  finding.action = fmt::format(
      "Triage the {} workers' logs. If those show no limit, check the connection between the workers.", peer);
}

}  // namespace

void DescribeRequestLimit(const Stretch& stretch, const Server& server, Finding& finding) {
  const QueueTotals& queue = stretch.queue;
  const deployment::Limits& limits = server.limits;
  const double limit = limits.max_running ? static_cast<double>(*limits.max_running) : queue.plateau.running;
  const char* each = OnEachRank(server);
  finding.title = "Requests wait at the limit on running requests";
  if (StatesCapRequests(stretch, server)) {
    finding.evidence = DescribeQueue(queue) +
                       ". This model keeps a state for each request, and its state cache has no room for more." +
                       DescribeRoom(queue.kv_usage) + DescribeQueueTime(stretch);
    return SetRemedies({Need::kMoreStates}, 0, stretch, server, finding);
  }
  finding.evidence = DescribeQueue(queue) +
                     (limits.max_running ? fmt::format(", and the limit is {:.0f}{}.", limit, each)
                                         : fmt::format(". The limit is not stated, but no more than {:.0f} ever ran{}.",
                                                       limit, each)) +
                     DescribeRoom(queue.kv_usage) + DescribeQueueTime(stretch);
  // The suggestion covers the queue if the cache has room for it. A much larger batch is too far to predict.
  double factor = std::clamp(1 + queue.waiting.max() / std::max(1.0, queue.running.mean()), limit < 16 ? 2 : 1.25, 8.0);
  if (queue.kv_usage.max() > 0) factor = std::min(factor, std::max(1.1, 0.95 / queue.kv_usage.max()));
  SetRemedies({Need::kMoreRequests}, FlagValue(RoundUp(limit * factor), server), stretch, server, finding);
  finding.action += " A larger batch makes each step slower, so watch the time between tokens.";
}

void DescribeKvCapacity(const Stretch& stretch, const Server& server, Finding& finding) {
  const QueueTotals& queue = stretch.queue;
  const bool preempts = stretch.preemptions > 0, is_reserved = !preempts && queue.refused > queue.full_cache;
  const std::string size =
      server.limits.kv_tokens ? " of " + Count(static_cast<double>(*server.limits.kv_tokens), "token") : "";
  finding.title = preempts ? "The KV cache is too small, and requests are preempted"
                           : "The KV cache is too small, and requests wait";
  if (preempts) {
    finding.subject = findings::kPreemptionSubject;
    finding.evidence = fmt::format("Requests were preempted {}, and their work had to be done again. ",
                                   FormatTimes(*stretch.preemptions));
  }
  if (is_reserved) {
    finding.evidence += DescribeQueue(queue);
    if (server.limits.max_running)
      finding.evidence +=
          fmt::format(", which is below the limit of {}{}", *server.limits.max_running, OnEachRank(server));
    finding.evidence += fmt::format(
        ". The KV cache{} was at most {} full, but the scheduler also keeps room for each request's future output.",
        size, Percent(queue.kv_usage.max()));
  } else if (queue.kv_usage.mean() >= kFullCacheUsage) {
    finding.evidence +=
        fmt::format("{}, with the KV cache{} {} full.", DescribeQueue(queue), size, Percent(queue.kv_usage.mean()));
  } else if (queue.full_cache > 0) {
    finding.evidence += fmt::format("{}. The KV cache{} was up to {} full, which left no room for another request.",
                                    DescribeQueue(queue), size, Percent(queue.kv_usage.max()));
  } else if (stretch.kv_usage.max() >= 0.5) {
    finding.evidence += fmt::format("The KV cache{} was up to {} full.", size, Percent(stretch.kv_usage.max()));
  } else {
    finding.evidence += "The KV cache ran out between two readings of its usage.";
  }
  finding.evidence += DescribeQueueTime(stretch);
  if (stretch.external_hit_rate.last() > 0) {
    finding.evidence +=
        fmt::format(" KV offloading is on and has a hit rate of {}, but running requests must fit on the GPU.",
                    Percent(stretch.external_hit_rate.last()));
  }
  const std::int64_t fitting =
      std::max<std::int64_t>(1, std::llround(std::floor(stretch.running.mean() / server.limits.schedulers)));
  if (preempts && stretch.running.mean() >= 1) {
    SetRemedies({Need::kMoreKvCache, Need::kFewerPreemptions}, fitting, stretch, server, finding);
  } else if (is_reserved) {
    SetRemedies({Need::kMoreKvCache, Need::kSmallerReserve}, fitting, stretch, server, finding);
  } else {
    SetRemedies({Need::kMoreKvCache}, fitting, stretch, server, finding);
  }
}

void DescribeEviction(const Stretch& stretch, const Server& server, Finding& finding) {
  finding.title = "The KV cache evicts prefixes before they are used again";
  finding.evidence = fmt::format(
      "The {:.0f} running requests filled {} of the KV cache, which leaves little room for prefixes. The hit rate "
      "averaged {} although it had reached {} under the same load, so prompts that share a prefix are computed again.",
      stretch.running.mean(), Percent(stretch.kv_usage.mean()), Percent(stretch.HitRate()),
      Percent(stretch.best_hit_rate));
  SetRemedies({Need::kKeptPrefixes, Need::kMoreKvCache}, 0, stretch, server, finding);
}

void DescribeOverload(const Stretch& stretch, const Server& server, Finding& finding) {
  finding.title = "The load is more than the server can serve";
  finding.evidence =
      fmt::format("{}. The server kept computing prompts, but the queue did not drain.{}{}{}",
                  DescribeQueue(stretch.queue), DescribeRoom(stretch.queue.kv_usage),
                  server.limits.max_running
                      ? fmt::format(" The limit of {} running requests was not reached.", *server.limits.max_running)
                      : "",
                  DescribeQueueTime(stretch));
  finding.action = "Add a replica, or reduce the load. `stepscope tune` may find a configuration that serves more.";
}

void DescribeQueueing(const Stretch& stretch, const Server& server, Finding& finding) {
  const QueueTotals& queue = stretch.queue;
  if (queue.for_peer > 0 && queue.for_peer >= queue.seconds / 2) return DescribeWaitForPeer(queue, server, finding);
  finding.title = "Requests wait, and the cause is not known";
  if (queue.seconds == 0) {
    finding.evidence = fmt::format(
        "Requests waited in the queue for {} on average. No reading was taken while they waited, so "
        "the request limit, the KV cache and a burst of prompts cannot be told apart.",
        FormatSeconds(stretch.queue_time.mean()));
    finding.action =
        "Give the server's log for the same time, or save /metrics a few times while the server is under load.";
    return;
  }
  finding.evidence = DescribeQueue(queue) + "." + DescribeRoom(queue.kv_usage) + DescribeQueueTime(stretch);
  // A batch that keeps growing, or that shows no level, is at no limit.
  const bool is_below_limit =
      queue.plateau.running < 1 || server.limits.max_running || queue.running.last() >= 1.2 * queue.running.mean();
  if (queue.running.max() == 0 && queue.kv_usage.known() && queue.kv_usage.max() == 0) {
    finding.evidence += " " + DescribeNoAdmission();
    finding.action =
        "Send a short request. If it waits too, restart the server, and check that its KV cache holds a request of the "
        "longest context.";
  } else if (is_below_limit && FindQueueCause(stretch, server) == QueueCause::kPrefill) {
    finding.evidence +=
        " The server kept computing prompts, and the queue had not drained by the end, so it may be a burst of prompts "
        "or an overload.";
    finding.action = "Look at a minute or more of the same load, which tells the two apart.";
  } else if (!server.limits.max_running) {
    finding.evidence +=
        " The limit on running requests is not known, so it cannot be told apart from a lack of memory or a burst of "
        "prompts.";
    finding.action = fmt::format(
        "Check whether the server's limit on running requests is about {:.0f}. The start-up lines of its log "
        "would show it.",
        std::max(1.0, queue.plateau.running));
  } else {
    finding.evidence += fmt::format(" The limit of {} running requests was not reached.", *server.limits.max_running);
    finding.action =
        "Check what else can hold requests back: a limit on LoRA adapters, the compilation of grammars, or KV "
        "transfers from another server.";
  }
}

}  // namespace stepscope::rules
