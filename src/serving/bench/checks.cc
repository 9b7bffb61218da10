#include "serving/bench/checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace stepscope::bench {
namespace {

// A chat template or a common first token accounts for a few per cent of the input at most.
constexpr double kNotableCachedShare = 0.05;
// The share is larger in very short prompts, where this many tokens may match by chance or be a start token.
constexpr std::int64_t kChanceHits = 2;
// A working cache gives at least this share of the hits that an unlimited cache is sure to give.
constexpr double kMinShareOfHits = 0.75;
constexpr Nanos kNotableLateness = 100 * kMillisecond;
constexpr double kBusyClientShare = 0.9;
// Prompts that are sent as words miss their target length by a few per cent.
constexpr double kMinShareOfLength = 0.9;

// Reports the failures that were the client's fault, or those that were not.
void CheckFailures(const std::vector<Record>& records, bool our_fault, Warnings& warnings) {
  std::map<std::string, int> errors;
  std::int64_t count = 0;
  for (const Record& record : records) {
    if (record.ok() || record.is_our_fault != our_fault) continue;
    ++errors[record.error];
    ++count;
  }
  if (count == 0) return;
  const std::string& cause = std::ranges::max_element(errors, {}, [](auto& entry) { return entry.second; })->first;
  const char* what = our_fault ? "were never sent, through no fault of the server"
                               : "failed and are left out of the figures. The most common cause";
  warnings.push_back({our_fault ? "client_limit" : "failed_requests",
                      fmt::format("{} of {} requests {}: {}.", count, records.size(), what, cause), count});
}

// A lower rate always helps, but it is the wrong advice if one of the server's settings is what holds the load back.
std::string AdviseOnRate(const BenchRun& run) {
  const bool lacks_slots = run.pacing && run.pacing->slots_held_back;
  const std::vector<findings::Finding>& found = run.analysis.findings;
  if (found.empty() || found[0].kind == findings::Kind::kOverload || found[0].kind == findings::Kind::kQueueing)
    return lacks_slots ? "Lower the rate, or raise the limit." : "Lower the rate.";
  return fmt::format("Before you lower the rate{}, see the finding \"{}\" ({}), which says what to change.",
                     lacks_slots ? " or raise the limit" : "", found[0].title, EnumName(found[0].kind));
}

void CheckPacing(const BenchRun& run, Warnings& warnings) {
  if (!run.pacing) return;
  const requests::Pacing& pacing = *run.pacing;
  if (pacing.slots_held_back) {
    warnings.push_back(
        {"offered_rate_missed",
         fmt::format("{:.3g} requests per second were offered, but {:.3g} were sent. Requests waited for a slot of "
                     "--max-concurrency, {} on average and up to {}. No latency or SLO includes that wait. {}",
                     pacing.offered_rate, pacing.sent_rate, FormatDuration(pacing.mean_slot_wait),
                     FormatDuration(pacing.longest_slot_wait), AdviseOnRate(run))});
  } else if (pacing.backlog_grew) {
    warnings.push_back(
        {"offered_rate_missed",
         fmt::format("the server cannot keep up with {:.3g} requests per second: the wait for a first token grew "
                     "from {} to {} during the run. A longer run would have worse latencies. {}",
                     pacing.offered_rate, FormatDuration(pacing.early_wait), FormatDuration(pacing.late_wait),
                     AdviseOnRate(run))});
  }
}

void CheckClient(const BenchRun& run, Warnings& warnings) {
  const Nanos late = run.lateness();
  const bool busy = run.client_cpu_share > kBusyClientShare && run.summary.duration > kSecond;
  if (late < kNotableLateness && !busy) return;
  warnings.push_back(
      {"client_late", fmt::format("the client was up to {} late and used {} of a core, so it may be limiting the "
                                  "figures. Give it a core of its own, or lower the load.",
                                  FormatDuration(late), FormatShare(run.client_cpu_share))});
}

void CheckCache(const BenchRun& run, const CacheState& cache, Warnings& warnings) {
  const std::int64_t input = run.summary.input_tokens.value_or(0);
  const double min_share = Share(run.expected_cache.min, input), max_share = Share(run.expected_cache.max, input);
  const std::optional<double> cached = run.cached_share();
  if (!cached && min_share > kNotableCachedShare) {
    warnings.push_back({"cache_hits_not_known",
                        "the prompts share prefixes, but the server reports its cache hits neither in its replies nor "
                        "in its metrics."});
  } else if (!cached && cache.may_hold_prompts) {
    warnings.push_back(
        {"cache_hits_not_known", fmt::format("an earlier run may have sent the same tokens, and the server does not "
                                             "report its cache hits. To be sure of a cold cache, {}.",
                                             cache.remedy)});
  } else if (cached > max_share + std::max(kNotableCachedShare, Share(kChanceHits * run.summary.completed, input))) {
    warnings.push_back(
        {"cached_prompts",
         fmt::format("{} of the input tokens came from the prefix cache{}, so TTFT and throughput look too good. For a "
                     "cold cache, {}.",
                     FormatShare(*cached),
                     max_share > 0 ? ", although the prompts share at most " + FormatShare(max_share) : "",
                     cache.remedy)});
  } else if (cached && *cached < std::min(kMinShareOfHits * min_share, min_share - kNotableCachedShare)) {
    warnings.push_back(
        {"cache_misses",
         fmt::format("{} of the input tokens came from the prefix cache, but the workload should give at least {}. "
                     "The cache is off or too small, or requests that share a prefix reach different replicas.",
                     FormatShare(*cached), FormatShare(min_share))});
  }
}

void CheckSamples(const BenchRun& run, Warnings& warnings) {
  double highest = 99;
  for (const double percent : run.summary_options.percentiles)
    highest = percent < 100 ? std::max(highest, percent) : highest;
  const std::int64_t needed = std::llround(100 / (100 - highest));
  if (run.summary.completed >= needed) return;
  warnings.push_back({"few_samples", fmt::format("a reliable P{} of TTFT, TPOT or end-to-end latency takes at least {} "
                                                 "requests. With {}, it is close to the slowest request's value.",
                                                 highest, needed, run.summary.completed)});
}

}  // namespace

Warnings CheckRun(const BenchRun& run, const std::vector<Record>& records, const CacheState& cache) {
  Warnings warnings;
  for (const bool our_fault : {false, true}) CheckFailures(records, our_fault, warnings);
  if (run.summary.completed == 0) return warnings;
  CheckPacing(run, warnings);
  CheckClient(run, warnings);
  if (run.summary.total_throughput) {
    CheckCache(run, cache, warnings);
  } else {
    warnings.push_back(
        {"no_token_counts", "the server reported no token counts, so token throughput and TPOT are not known."});
  }
  if (!run.summary_options.limits_ms.empty() && !run.summary.goodput)
    warnings.push_back(
        {"no_goodput", "goodput is not known, because an SLO on TPOT needs streamed replies and token counts."});
  CheckSamples(run, warnings);
  if (run.profiled)
    warnings.push_back(
        {"profiled",
         "the profiler ran during the benchmark and slowed it. Pass --profile-steps to profile afterwards."});
  return warnings;
}

Warnings CheckLengths(const workload::ServedLengths& lengths, bool ignores_eos) {
  Warnings warnings;
  const auto check = [&](const workload::TokenTotals& totals, const char* code, const char* what, const char* cause) {
    if (totals.asked == 0 || Share(totals.counted, totals.asked) >= kMinShareOfLength) return;
    warnings.push_back(
        {code, fmt::format("by the server's count, the {} had only {} of the requested tokens, so the figures "
                           "describe a lighter workload. {}",
                           what, FormatShare(Share(totals.counted, totals.asked)), cause)});
  };
  check(lengths.input, "short_prompts", "prompts",
        "The server may truncate prompts to its context, or leave cached tokens out of its count.");
  if (ignores_eos)
    check(lengths.output, "short_replies", "replies",
          "The server, or a proxy in front of it, may drop ignore_eos or limit the length of replies.");
  return warnings;
}

}  // namespace stepscope::bench
