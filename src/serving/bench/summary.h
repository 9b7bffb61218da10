#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "serving/load/request.h"

namespace stepscope::bench {

using load::Record;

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

// What is measured beyond the usual.
struct Measures {
  std::map<Latency, double> limits_ms;  // Of a good request.
  std::vector<double> percentiles;      // From 0 to 100.
  std::optional<double> steady_ratio;   // Of the peak concurrency.
};

// In milliseconds.
struct Distribution {
  double mean = 0, median = 0, deviation = 0, p90 = 0, p95 = 0, p99 = 0, max = 0;
  std::map<double, double> percentiles;  // Those of Measures.
};

struct Goodput {
  double requests_per_second = 0;
  double attainment = 0;  // Of the requests that were sent.
  std::map<Latency, double> attainments;
};

// The longest stretch with at least `threshold` requests at once.
struct SteadyState {
  Nanos start = 0, end = 0;
  std::int64_t threshold = 0, completed = 0, output_tokens = 0;
  double mean_concurrency = 0;

  double output_throughput() const { return Share(output_tokens * kSecond, end - start); }
};

// The measures of one run, by the definitions of SGLang's client. Only requests that succeeded count. A measure that
// nothing supports is left empty.
struct Summary {
  Nanos duration = 0;
  std::int64_t completed = 0, failed = 0;
  std::optional<std::int64_t> input_tokens, cached_tokens, output_tokens;
  // For each second: requests, then tokens.
  std::optional<double> request_throughput, input_throughput, output_throughput, total_throughput;
  std::optional<Distribution> latency, ttft, tpot, itl;
  std::optional<double> longest_gap_ms;  // Between two chunks of a reply.
  std::optional<double> mean_concurrency;
  std::optional<std::int64_t> peak_output_tokens;  // In the busiest second.
  std::int64_t peak_requests = 0;                  // At once.
  std::optional<Goodput> goodput;                  // Nothing without limits, or where one of them cannot be judged.
  std::optional<SteadyState> steady;
};

// `token_by_token` is false where replies come whole, so that they have no time per token.
Summary Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token,
                  const Measures& measures = {});

inline double Seconds(Nanos time) { return Share(time, kSecond); }
inline double Milliseconds(Nanos time) { return Share(time, kMillisecond); }

}  // namespace stepscope::bench
