#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::load {

// In milliseconds.
struct Distribution {
  double mean = 0, median = 0, deviation = 0, p90 = 0, p95 = 0, p99 = 0, max = 0;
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
  std::optional<double> mean_concurrency;
  // In the busiest of the whole seconds from the first start.
  std::optional<std::int64_t> peak_output_tokens;
  std::int64_t peak_requests = 0;
};

// `token_by_token` is false where replies come whole, so that they have no time per token.
Summary Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token);

inline double Seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

}  // namespace stepscope::load
