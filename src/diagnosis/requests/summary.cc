#include "diagnosis/requests/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/core/statistics.h"

namespace stepscope::requests {
namespace {

using Records = std::vector<const Record*>;

std::optional<Distribution> DistributionOf(const std::vector<double>& values_ms, const SummaryOptions& options) {
  if (values_ms.empty()) return std::nullopt;
  const double mean = Mean(values_ms);
  Distribution distribution{
      .mean = mean,
      .median = Quantile(values_ms, 0.5),
      .deviation = std::sqrt(SquaredDeviations(values_ms) / static_cast<double>(values_ms.size())),
      .p90 = Quantile(values_ms, 0.9),
      .p95 = Quantile(values_ms, 0.95),
      .p99 = Quantile(values_ms, 0.99),
      .max = std::ranges::max(values_ms)};
  for (const double percent : options.percentiles)
    distribution.percentiles[percent] = Quantile(values_ms, percent / 100);
  return distribution;
}

// Returns nothing unless every request has the count.
std::optional<std::int64_t> TotalOf(const Records& records, std::optional<int> Record::*count) {
  std::int64_t total = 0;
  for (const Record* record : records) {
    if (!(record->*count)) return std::nullopt;
    total += *(record->*count);
  }
  return total;
}

// Some servers report cached tokens only when there are any, so a missing count is 0 once any reply has one.
std::optional<std::int64_t> CachedTokens(const Records& records) {
  std::optional<std::int64_t> total = records.empty() ? std::optional<std::int64_t>(0) : std::nullopt;
  for (const Record* record : records) {
    if (record->cached_tokens) total = total.value_or(0) + *record->cached_tokens;
  }
  return total;
}

// Calls `visit(time, tokens)` for each arrival of tokens.
template <typename Visit>
void ForEachToken(const Records& records, Visit visit) {
  for (const Record* record : records) {
    Nanos time = record->start + record->ttft;
    visit(time, record->first_tokens);
    for (const Nanos gap : record->itls) visit(time += gap, 1);
  }
}

std::int64_t PeakTokens(const Records& records, double mean) {
  std::map<Nanos, std::int64_t> by_second;
  ForEachToken(records,
               [&](Nanos time, int tokens) { by_second[(time - records.front()->start) / kSecond] += tokens; });
  // The first and last seconds may be incomplete, so in a short run every second can be below the mean.
  auto peak = static_cast<std::int64_t>(std::ceil(mean));
  for (const auto& [second, tokens] : by_second) peak = std::max(peak, tokens);
  return peak;
}

// Maps each time at which the concurrency changes to the number of requests that are open from then on.
std::map<Nanos, std::int64_t> OpenRequests(const Records& records) {
  std::map<Nanos, std::int64_t> open;
  for (const Record* record : records) {
    ++open[record->start];
    --open[record->start + std::max<Nanos>(1, record->latency)];
  }
  std::int64_t count = 0;
  for (auto& [time, change] : open) change = count += change;
  return open;
}

SteadyState FindSteadyState(const Records& records, const std::map<Nanos, std::int64_t>& open, std::int64_t threshold) {
  SteadyState steady{.threshold = threshold};
  std::optional<Nanos> since;
  for (const auto& [time, count] : open) {
    if (since && time - *since > steady.end - steady.start) steady = {*since, time, threshold};
    since = count >= threshold ? std::optional(since.value_or(time)) : std::nullopt;
  }
  const auto within = [&](Nanos time) { return time >= steady.start && time <= steady.end; };
  ForEachToken(records, [&](Nanos time, int tokens) { steady.output_tokens += within(time) ? tokens : 0; });
  for (const Record* record : records) {
    const Nanos end = record->start + record->latency;
    steady.completed += within(end) ? 1 : 0;
    steady.mean_concurrency +=
        Share(std::max<Nanos>(0, std::min(end, steady.end) - std::max(record->start, steady.start)),
              steady.end - steady.start);
  }
  return steady;
}

// A reply of one token has a TPOT of 0.
std::optional<double> TpotOf(const Record& record, bool token_by_token) {
  if (!token_by_token || !record.output_tokens) return std::nullopt;
  return *record.output_tokens > 1 ? Milliseconds(record.latency - record.ttft) / (*record.output_tokens - 1) : 0;
}

std::optional<Goodput> GoodputOf(const Records& completed, const Summary& summary, bool token_by_token,
                                 const SummaryOptions& options) {
  std::int64_t good = 0;
  std::map<Latency, std::int64_t> met;
  for (const Record* record : completed) {
    bool meets_all = true;
    for (const auto& [latency, limit] : options.limits_ms) {
      const std::optional<double> time = latency == Latency::kTpot
                                             ? TpotOf(*record, token_by_token)
                                             : Milliseconds(latency == Latency::kTtft ? record->ttft : record->latency);
      if (!time) return std::nullopt;
      met[latency] += *time <= limit ? 1 : 0;
      meets_all = meets_all && *time <= limit;
    }
    good += meets_all ? 1 : 0;
  }
  const std::int64_t sent = summary.completed + summary.failed;
  Goodput goodput{Share(good * kSecond, summary.duration), Share(good, sent)};
  for (const auto& [latency, limit] : options.limits_ms) goodput.attainments[latency] = Share(met[latency], sent);
  return goodput;
}

}  // namespace

Summary Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token,
                  const SummaryOptions& options) {
  Records completed;
  std::vector<double> latencies, ttfts, tpots, itls;
  std::optional<double> longest_gap;
  for (const Record& record : records) {
    if (!record.ok()) continue;
    completed.push_back(&record);
    latencies.push_back(Milliseconds(record.latency));
    ttfts.push_back(Milliseconds(record.ttft));
    if (const auto tpot = TpotOf(record, token_by_token); tpot && record.output_tokens > 1) tpots.push_back(*tpot);
    for (const Nanos gap : record.itls) itls.push_back(Milliseconds(gap));
    if (!record.itls.empty()) longest_gap = std::max(longest_gap.value_or(0), Milliseconds(record.longest_gap));
  }

  const auto input = TotalOf(completed, &Record::input_tokens);
  const auto output = TotalOf(completed, &Record::output_tokens);
  const auto per_second = [&](std::optional<double> amount) {
    return amount && duration > 0 ? std::optional(*amount / Seconds(duration)) : std::nullopt;
  };
  Summary summary{.duration = duration,
                  .completed = std::ssize(completed),
                  .failed = std::ssize(records) - std::ssize(completed),
                  .input_tokens = input,
                  .cached_tokens = CachedTokens(completed),
                  .output_tokens = output,
                  .request_throughput = per_second(completed.size()),
                  .input_throughput = per_second(input),
                  .output_throughput = per_second(output),
                  .total_throughput = input && output ? per_second(*input + *output) : std::nullopt,
                  .latency = DistributionOf(latencies, options),
                  .ttft = DistributionOf(ttfts, options),
                  .tpot = DistributionOf(tpots, options),
                  .itl = DistributionOf(itls, options),
                  .longest_gap_ms = longest_gap,
                  .mean_concurrency = per_second(std::accumulate(latencies.begin(), latencies.end(), 0.0) / 1000)};
  if (token_by_token) summary.peak_output_tokens = PeakTokens(completed, summary.output_throughput.value_or(0));
  const std::map<Nanos, std::int64_t> open = OpenRequests(completed);
  for (const auto& [time, count] : open) summary.peak_requests = std::max(summary.peak_requests, count);
  if (options.steady_ratio && !completed.empty()) {
    const double threshold = std::ceil(*options.steady_ratio * static_cast<double>(summary.peak_requests));
    summary.steady = FindSteadyState(completed, open, std::max<std::int64_t>(1, std::llround(threshold)));
  }
  if (!options.limits_ms.empty()) summary.goodput = GoodputOf(completed, summary, token_by_token, options);
  return summary;
}

}  // namespace stepscope::requests
