#include "serving/bench/checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/core/error.h"

namespace stepscope::bench {
namespace {

// A template or a first token that prompts share is a few per cent of the input at most.
constexpr double kNotableCachedShare = 0.05;
// In very short prompts it is more: so many tokens of each may match by chance, or be a start token.
constexpr std::int64_t kChanceHits = 2;
// Of the hits that are sure without limits, a cache that works gives at least this share.
constexpr double kLeastShareOfHits = 0.75;
constexpr Nanos kNotableLateness = 100 * kMillisecond;
constexpr double kBusyClientShare = 0.9;
// Prompts that are sent as words miss their length by a few per cent.
constexpr double kLeastShareOfLength = 0.9;

void CheckFailures(const std::vector<Record>& records, Warnings& warnings) {
  std::map<std::string, int> theirs, ours;
  for (const Record& record : records) {
    if (!record.ok()) ++(record.is_our_fault ? ours : theirs)[record.error];
  }
  for (const auto* errors : {&theirs, &ours}) {
    std::int64_t count = 0;
    for (const auto& [error, times] : *errors) count += times;
    if (count == 0) continue;
    const std::string& cause =
        std::ranges::max_element(*errors, {}, [](const auto& entry) { return entry.second; })->first;
    warnings.push_back(
        errors == &ours
            ? Warning{"client_limit",
                      fmt::format("{} of {} requests were never sent, which is no fault of the server: {}.", count,
                                  records.size(), cause),
                      count}
            : Warning{"failed_requests",
                      fmt::format("{} of {} requests failed and are left out of the figures. The commonest cause: {}.",
                                  count, records.size(), cause),
                      count});
  }
}

void CheckPacing(const Pacing& pacing, Warnings& warnings) {
  if (pacing.slots_held_back) {
    warnings.push_back(
        {"offered_rate_missed",
         fmt::format("{:.3g} requests a second were offered and {:.3g} sent: they waited for a slot of "
                     "--max-concurrency, {} on average and up to {}. That wait is in no latency and no SLO. "
                     "Lower the rate, or raise the limit.",
                     pacing.offered_rate, pacing.sent_rate, FormatDuration(pacing.mean_slot_wait),
                     FormatDuration(pacing.longest_slot_wait))});
  } else if (pacing.backlog_grew) {
    warnings.push_back(
        {"offered_rate_missed",
         fmt::format("the server does not keep up with {:.3g} requests a second: the wait for a first token grew "
                     "from {} to {} during the run. A longer run would have worse latencies. Lower the rate.",
                     pacing.offered_rate, FormatDuration(pacing.early_wait), FormatDuration(pacing.late_wait))});
  }
}

void CheckClient(const BenchRun& run, Warnings& warnings) {
  const Nanos late = run.lateness();
  const bool busy = run.client_cpu_share > kBusyClientShare && run.summary.duration > kSecond;
  if (late < kNotableLateness && !busy) return;
  warnings.push_back(
      {"client_late",
       fmt::format("this client was up to {} late and used {} of a core, so the figures may be its own and "
                   "not the server's. Give it a core to itself, or send less.",
                   FormatDuration(late), FormatShare(run.client_cpu_share))});
}

void CheckCache(const BenchRun& run, const CacheFacts& cache, Warnings& warnings) {
  const std::int64_t input = run.summary.input_tokens.value_or(0);
  const double least = Share(run.expected_cache.least, input), most = Share(run.expected_cache.most, input);
  const std::optional<double> cached = run.cached_share();
  if (!cached && least > kNotableCachedShare) {
    warnings.push_back({"cache_hits_not_known",
                        "the prompts share prefixes, and neither the replies nor the server's metrics say how many "
                        "tokens were cached."});
  } else if (!cached && cache.may_hold_prompts) {
    warnings.push_back(
        {"cache_hits_not_known",
         fmt::format("an earlier run may have sent the same tokens, and the server does not say how many "
                     "it had cached. To be sure of a cold cache, {}.",
                     cache.remedy)});
  } else if (cached > most + std::max(kNotableCachedShare, Share(kChanceHits * run.summary.completed, input))) {
    warnings.push_back(
        {"cached_prompts",
         fmt::format("{} of the input tokens came from the prefix cache{}, which flatters TTFT and throughput. For a "
                     "cold cache, {}.",
                     FormatShare(*cached),
                     most > 0 ? fmt::format(", where the workload shares at most {}", FormatShare(most)) : "",
                     cache.remedy)});
  } else if (cached && *cached < std::min(kLeastShareOfHits * least, least - kNotableCachedShare)) {
    warnings.push_back(
        {"cache_misses",
         fmt::format("{} of the input tokens came from the prefix cache, where the workload should give at least {}. "
                     "The cache is off or too small, or requests that share a prefix reach different replicas.",
                     FormatShare(*cached), FormatShare(least))});
  }
}

void CheckSamples(const BenchRun& run, Warnings& warnings) {
  double highest = 99;
  for (const double percent : run.measures.percentiles) highest = percent < 100 ? std::max(highest, percent) : highest;
  const std::int64_t needed = std::llround(100 / (100 - highest));
  if (run.summary.completed >= needed) return;
  warnings.push_back(
      {"few_samples",
       fmt::format(
           "P{} of TTFT, TPOT and end to end takes at least {} requests. With {}, it is about the slowest one's.",
           highest, needed, run.summary.completed)});
}

}  // namespace

Warnings CheckRun(const BenchRun& run, const std::vector<Record>& records, const CacheFacts& cache) {
  Warnings warnings;
  CheckFailures(records, warnings);
  if (run.pacing) CheckPacing(*run.pacing, warnings);
  CheckClient(run, warnings);
  if (run.summary.total_throughput) {
    CheckCache(run, cache, warnings);
  } else {
    warnings.push_back(
        {"no_token_counts", "the server gave no token counts, so the figures that need them are not known."});
  }
  if (!run.measures.limits_ms.empty() && !run.summary.goodput)
    warnings.push_back(
        {"no_goodput", "goodput is not known: a limit on TPOT needs streamed replies and the server's token counts."});
  CheckSamples(run, warnings);
  if (run.profiled)
    warnings.push_back(
        {"profiled", "the profiler ran during the benchmark and slowed it. With --profile-steps it runs afterwards."});
  return warnings;
}

Warnings CheckLengths(const workload::ServedLengths& lengths, bool ignores_eos) {
  Warnings warnings;
  const auto check = [&](const workload::TokenTotals& totals, const char* code, const char* what, const char* cause) {
    if (totals.asked == 0 || Share(totals.counted, totals.asked) >= kLeastShareOfLength) return;
    warnings.push_back(
        {code, fmt::format("by the server's count, the {} had {} of the tokens that were asked for, so the "
                           "figures are of a lighter load. {}",
                           what, FormatShare(Share(totals.counted, totals.asked)), cause)});
  };
  check(lengths.input, "short_prompts", "prompts",
        "It may cut prompts to its context, or leave cached tokens out of its count.");
  if (ignores_eos)
    check(lengths.output, "short_replies", "replies",
          "The server, or a proxy before it, may drop ignore_eos or limit a reply's length.");
  return warnings;
}

void RequireMostRequests(const BenchResult& result) {
  for (const BenchRun& run : result.runs) {
    if (run.summary.failed <= run.summary.completed) continue;
    const std::string load = Describe(Point{run.max_concurrency.value_or(0), run.request_rate.value_or(0)});
    throw EnvironmentError(
        fmt::format("{} of {} requests failed{}, so the figures are not of the load that was asked for.",
                    run.summary.failed, run.summary.failed + run.summary.completed, load.empty() ? "" : " at " + load));
  }
}

}  // namespace stepscope::bench
