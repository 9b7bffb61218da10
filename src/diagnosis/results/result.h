// A benchmark's result, whichever client wrote it. Every command that reads or compares results uses this type.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace stepscope::results {

// The statistics of one latency over a run's requests, in milliseconds.
struct LatencyStatistics {
  std::optional<double> mean, median, p90, p95, p99;

  bool operator==(const LatencyStatistics&) const = default;
};

// Named settings with their values as text, which is enough to compare them.
using Settings = std::map<std::string, std::string>;

// One benchmark run: a load that was sent to a server once. An empty field is not known.
struct Run {
  // The requested load. An empty concurrency or rate means that there was no limit.
  std::optional<int> max_concurrency;
  std::optional<double> request_rate;
  std::map<std::string, double> slo_limits_ms;  // The keys are ttft, tpot and e2el.
  std::optional<std::int64_t> asked_requests, seed;
  Settings traffic;  // Other settings that shape the load, such as burstiness.
  Settings dataset;  // The settings that decide the lengths of random prompts.

  // The outcome of the run.
  bool interrupted = false, profiled = false, offered_rate_missed = false;
  std::optional<double> duration_s;
  std::optional<std::int64_t> completed, failed, peak_requests;
  std::optional<double> total_input_tokens, total_output_tokens;
  std::optional<double> input_tokens, output_tokens;  // The means over the completed requests.
  std::optional<double> cached_share;                 // The share of input tokens that came from the prefix cache.
  std::optional<double> mean_concurrency;
  std::optional<double> tokens_per_step;  // The accepted tokens per request and step, with speculative decoding.

  // The measurements. Throughputs and goodput are per second. A run in which nothing completed has no latencies.
  std::optional<double> request_throughput, output_throughput, total_throughput;
  std::optional<double> output_throughput_per_gpu, total_throughput_per_gpu;
  std::optional<double> request_goodput, slo_attainment;
  LatencyStatistics ttft, tpot, itl, e2e;
  std::optional<double> longest_gap_ms;  // The longest time between two chunks of a reply.
  // These come from clients that time the prefill and the decode steps of one batch separately.
  std::optional<double> prefill_ms, decode_step_ms, decode_context;

  // The origin of the run.
  std::string engine, model, tag;
  std::string deployment;   // Set if a file reports several deployments side by side, such as "hw h200, tp 8".
  Settings server;          // The server's settings, without those that change at each launch.
  std::string invocation;   // An id that all runs of one `bench` command share.
  std::string date;         // In the client's own format, which sorts chronologically.
  std::int64_t repeat = 0;  // How many times that command had already sent this load.
  std::string file;
  std::int64_t line = 0;

  std::int64_t requests() const { return completed.value_or(0) + failed.value_or(0); }
  bool all_failed() const { return completed == 0; }

  bool operator==(const Run&) const = default;
};

}  // namespace stepscope::results
