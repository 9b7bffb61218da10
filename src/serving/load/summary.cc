#include "serving/load/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/core/statistics.h"

namespace stepscope::load {
namespace {

double Milliseconds(Nanos time) { return static_cast<double>(time) / kMillisecond; }

std::optional<Distribution> DistributionOf(const std::vector<double>& values_ms) {
  if (values_ms.empty()) return std::nullopt;
  const auto count = static_cast<double>(values_ms.size());
  const double mean = std::accumulate(values_ms.begin(), values_ms.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values_ms) squares += (value - mean) * (value - mean);
  return Distribution{.mean = mean,
                      .median = Quantile(values_ms, 0.5),
                      .deviation = std::sqrt(squares / count),
                      .p90 = Quantile(values_ms, 0.9),
                      .p95 = Quantile(values_ms, 0.95),
                      .p99 = Quantile(values_ms, 0.99),
                      .max = std::ranges::max(values_ms)};
}

// Not known unless every request's count is.
std::optional<std::int64_t> TotalOf(const std::vector<const Record*>& records, std::optional<int> Record::*count) {
  std::int64_t total = 0;
  for (const Record* record : records) {
    if (!(record->*count)) return std::nullopt;
    total += *(record->*count);
  }
  return total;
}

void AddPeaks(const std::vector<const Record*>& records, bool token_by_token, Summary& summary) {
  std::vector<std::int64_t> tokens(1), requests(1);
  for (const Record* record : records) {
    const Nanos start = record->start - records.front()->start;
    const std::size_t last = (start + record->latency) / kSecond;
    tokens.resize(std::max(tokens.size(), last + 1));
    requests.resize(tokens.size());
    for (std::size_t second = start / kSecond; second <= last; ++second) ++requests[second];
    Nanos time = start + record->ttft;
    ++tokens[time / kSecond];
    for (const Nanos gap : record->itls) ++tokens[(time += gap) / kSecond];
  }
  if (token_by_token) summary.peak_output_tokens = std::ranges::max(tokens);
  summary.peak_requests = std::ranges::max(requests);
}

}  // namespace

Summary Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token) {
  std::vector<const Record*> completed;
  std::vector<double> latencies, ttfts, tpots, itls;
  for (const Record& record : records) {
    if (!record.ok()) continue;
    completed.push_back(&record);
    latencies.push_back(Milliseconds(record.latency));
    ttfts.push_back(Milliseconds(record.ttft));
    if (token_by_token && record.output_tokens > 1) {
      tpots.push_back(Milliseconds(record.latency - record.ttft) / (*record.output_tokens - 1));
    }
    for (const Nanos gap : record.itls) itls.push_back(Milliseconds(gap));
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
                  .cached_tokens = TotalOf(completed, &Record::cached_tokens),
                  .output_tokens = output,
                  .request_throughput = per_second(completed.size()),
                  .input_throughput = per_second(input),
                  .output_throughput = per_second(output),
                  .total_throughput = input && output ? per_second(*input + *output) : std::nullopt,
                  .latency = DistributionOf(latencies),
                  .ttft = DistributionOf(ttfts),
                  .tpot = DistributionOf(tpots),
                  .itl = DistributionOf(itls),
                  .mean_concurrency = per_second(std::accumulate(latencies.begin(), latencies.end(), 0.0) / 1000)};
  AddPeaks(completed, token_by_token, summary);
  return summary;
}

}  // namespace stepscope::load
