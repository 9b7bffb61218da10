// A benchmark's result, whichever client wrote it. Every command that reads or compares results uses this type.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace stepscope::results {

// Of one latency over a run's requests, in milliseconds.
struct LatencyStatistics {
  std::optional<double> mean, median, p90, p95, p99;

  bool operator==(const LatencyStatistics&) const = default;
};

// Values by name, as text. They are only compared with each other.
using Settings = std::map<std::string, std::string>;

// One load that was sent to a server once. An empty field is not known.
struct Run {
  // The load that was asked for. For these two, an empty field means that there was no limit.
  std::optional<int> max_concurrency;
  std::optional<double> request_rate;
  std::map<std::string, double> slo_limits_ms;  // By the latency's name: ttft, tpot or e2el.
  std::optional<std::int64_t> asked_requests, seed;
  Settings traffic;  // What else shapes the load, such as burstiness.
  Settings dataset;  // What decides the lengths of random prompts.

  // How the run went.
  bool interrupted = false, profiled = false, offered_rate_missed = false;
  std::optional<double> duration_s;
  std::optional<std::int64_t> completed, failed, peak_requests;
  std::optional<double> total_input_tokens, total_output_tokens;
  std::optional<double> input_tokens, output_tokens;  // Of the mean request that completed.
  std::optional<double> cached_share;                 // Of the input tokens.
  std::optional<double> mean_concurrency;
  std::optional<double> tokens_per_step;  // For one request, under speculative decoding.

  // What it measured. Throughputs and goodput are per second. A run in which nothing completed has no latencies.
  std::optional<double> request_throughput, output_throughput, total_throughput;
  std::optional<double> output_throughput_per_gpu, total_throughput_per_gpu;
  std::optional<double> request_goodput, slo_attainment;
  LatencyStatistics ttft, tpot, itl, e2e;
  std::optional<double> longest_gap_ms;  // Between two chunks of a reply.
  // These come from clients that time the prefill and the decode steps of one batch by themselves.
  std::optional<double> prefill_ms, decode_step_ms, decode_context;

  // Where it comes from.
  std::string engine, model, tag;
  std::string deployment;   // In words, where a file reports several side by side: "hw h200, tp 8".
  Settings server;          // Without what each launch chooses anew.
  std::string invocation;   // All runs of one `bench` command share it.
  std::string date;         // As the client wrote it, which sorts in order of time.
  std::int64_t repeat = 0;  // How often that command had sent this load before.
  std::string file;
  std::int64_t line = 0;

  std::int64_t requests() const { return completed.value_or(0) + failed.value_or(0); }
  bool failed_wholly() const { return completed == 0; }

  bool operator==(const Run&) const = default;
};

}  // namespace stepscope::results
