#include "serving/load/summary.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/core/statistics.h"

namespace stepscope::load {
namespace {

double Seconds(Nanos time) { return static_cast<double>(time) / 1e9; }
double Milliseconds(Nanos time) { return static_cast<double>(time) / 1e6; }

void AddDistribution(const std::string& measure, const std::vector<double>& values_ms, Json& out) {
  const auto count = static_cast<double>(values_ms.size());
  const double mean = std::accumulate(values_ms.begin(), values_ms.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values_ms) squares += (value - mean) * (value - mean);
  const std::pair<const char*, double> statistics[] = {{"mean", mean},
                                                       {"median", Quantile(values_ms, 0.5)},
                                                       {"std", std::sqrt(squares / count)},
                                                       {"p90", Quantile(values_ms, 0.9)},
                                                       {"p95", Quantile(values_ms, 0.95)},
                                                       {"p99", Quantile(values_ms, 0.99)}};
  for (const auto& [name, value] : statistics)
    out[name + ("_" + measure) + "_ms"] = values_ms.empty() ? Json() : Json(value);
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

// Over whole seconds from the first start.
void AddPeaks(const std::vector<const Record*>& records, bool token_by_token, Json& out) {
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
  out["max_output_tokens_per_s"] = token_by_token ? Json(*std::max_element(tokens.begin(), tokens.end())) : Json();
  out["max_concurrent_requests"] = *std::max_element(requests.begin(), requests.end());
}

}  // namespace

Json Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token) {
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
    return amount && duration > 0 ? Json(*amount / Seconds(duration)) : Json();
  };
  Json out = {{"duration", Seconds(duration)},
              {"completed", completed.size()},
              {"failed", records.size() - completed.size()},
              {"total_input_tokens", OrNull(input)},
              {"total_input_text_tokens", OrNull(input)},
              {"total_input_vision_tokens", 0},
              {"total_cached_tokens", OrNull(TotalOf(completed, &Record::cached_tokens))},
              {"total_output_tokens", OrNull(output)},
              {"total_output_tokens_retokenized", nullptr},
              {"request_throughput", per_second(completed.size())},
              {"input_throughput", per_second(input)},
              {"output_throughput", per_second(output)},
              {"total_throughput", input && output ? per_second(*input + *output) : Json()}};
  AddDistribution("e2e_latency", latencies, out);
  AddDistribution("ttft", ttfts, out);
  AddDistribution("tpot", tpots, out);
  AddDistribution("itl", itls, out);
  out["max_itl_ms"] = itls.empty() ? Json() : Json(*std::max_element(itls.begin(), itls.end()));
  out["concurrency"] = per_second(std::accumulate(latencies.begin(), latencies.end(), 0.0) / 1000);
  AddPeaks(completed, token_by_token, out);
  return out;
}

Json Details(const std::vector<Record>& records) {
  const auto each = [&](auto fact) { return JsonArray(records, fact); };
  return {{"input_lens", each([](const Record& r) { return OrNull(r.input_tokens); })},
          {"output_lens", each([](const Record& r) { return r.ok() ? OrNull(r.output_tokens) : Json(0); })},
          {"start_times", each([](const Record& r) { return Seconds(r.start); })},
          {"latencies", each([](const Record& r) { return r.ok() ? Json(Seconds(r.latency)) : Json(); })},
          {"ttfts", each([](const Record& r) { return r.ok() ? Json(Seconds(r.ttft)) : Json(); })},
          {"itls", each([](const Record& r) { return JsonArray(r.itls, Seconds); })},
          {"generated_texts", each([](const Record& r) { return r.text; })},
          {"errors", each([](const Record& r) { return r.error; })}};
}

}  // namespace stepscope::load
