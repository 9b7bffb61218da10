#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/core/enum_names.h"
#include "diagnosis/requests/record.h"

namespace stepscope::requests {

enum class Latency : std::uint8_t { kTtft, kTpot, kEndToEnd };
constexpr auto NamesOf(Latency) {
  using enum Latency;
  return std::to_array<Named<Latency>>({{kTtft, "ttft"},
                                        {kTpot, "tpot"},
                                        {kEndToEnd, "e2el"},
                                        {kTtft, "time_to_first_token"},
                                        {kTpot, "inter_token_latency"},
                                        {kEndToEnd, "request_latency"}});
}

struct SummaryOptions {
  std::map<Latency, double> limits_ms;  // The SLOs that a request must meet to count towards goodput.
  std::vector<double> percentiles;      // Extra percentiles to compute, from 0 to 100.
  std::optional<double> steady_ratio;   // The steady state's threshold, as a share of the peak concurrency.
};

// The statistics of one latency, in milliseconds.
struct Distribution {
  double mean = 0, median = 0, deviation = 0, p90 = 0, p95 = 0, p99 = 0, max = 0;
  std::map<double, double> percentiles;  // The extra percentiles of SummaryOptions.
};

struct Goodput {
  double requests_per_second = 0;
  double attainment = 0;  // The share of all sent requests that met every SLO.
  std::map<Latency, double> attainments;
};

// The longest period in which at least `threshold` requests were open.
struct SteadyState {
  Nanos start = 0, end = 0;
  std::int64_t threshold = 0, completed = 0, output_tokens = 0;
  double mean_concurrency = 0;

  double output_throughput() const { return Share(output_tokens * kSecond, end - start); }
};

// The throughput and latency of one run, by the definitions of SGLang's client. Only successful requests count. A
// figure that cannot be computed is empty.
struct Summary {
  Nanos duration = 0;
  std::int64_t completed = 0, failed = 0;
  std::optional<std::int64_t> input_tokens, cached_tokens, output_tokens;
  // These are requests or tokens per second.
  std::optional<double> request_throughput, input_throughput, output_throughput, total_throughput;
  std::optional<Distribution> latency, ttft, tpot, itl;
  std::optional<double> longest_gap_ms;  // The longest time between two chunks of a reply.
  std::optional<double> mean_concurrency;
  std::optional<std::int64_t> peak_output_tokens;  // The output of the busiest second.
  std::int64_t peak_requests = 0;                  // The peak concurrency.
  std::optional<Goodput> goodput;                  // Empty if no SLO was given, or one cannot be measured.
  std::optional<SteadyState> steady;
};

// `token_by_token` is false if each reply arrives whole, in which case TPOT is not known.
Summary Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token,
                  const SummaryOptions& options = {});

}  // namespace stepscope::requests
