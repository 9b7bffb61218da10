// A benchmark's result, whichever client wrote it. Every command that reads or compares results uses this type.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace stepscope::results {

// Of one latency over a run's requests, in milliseconds.
struct LatencyStatistics {
  std::optional<double> mean, median, p99;
};

// One load that was sent to a server once. An empty field is not known.
struct Run {
  // The load that was asked for. For these two, an empty field means that there was no limit.
  std::optional<int> max_concurrency;
  std::optional<double> request_rate;
  std::map<std::string, double> slo_limits_ms;  // By the latency's name: ttft, tpot or e2el.

  // How the run went.
  bool interrupted = false, profiled = false, offered_rate_missed = false;
  std::optional<double> duration_s;
  std::optional<std::int64_t> completed, failed, peak_requests;
  std::optional<double> total_input_tokens, total_output_tokens;
  std::optional<double> cached_share;  // Of the input tokens.

  // What it measured. Throughputs and goodput are per second.
  std::optional<double> request_throughput, output_throughput, total_throughput;
  std::optional<double> request_goodput, slo_attainment;
  LatencyStatistics ttft, tpot, itl, e2e;
  std::optional<double> longest_gap_ms;  // Between two chunks of a reply.

  std::int64_t requests() const { return completed.value_or(0) + failed.value_or(0); }
};

}  // namespace stepscope::results
