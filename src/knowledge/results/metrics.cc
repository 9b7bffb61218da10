#include "knowledge/results/metrics.h"

#include <algorithm>

namespace stepscope::results {

std::span<const Metric> AllMetrics() {
  using enum Measure;
  static constexpr Metric kMetrics[] = {
      {"request_throughput", kTotalThroughput, [](const Run& run) { return run.request_throughput; }},
      {"output_throughput", kOutputThroughput, [](const Run& run) { return run.output_throughput; }},
      {"total_throughput", kTotalThroughput, [](const Run& run) { return run.total_throughput; }},
      {"output_throughput_per_gpu", kOutputThroughput, [](const Run& run) { return run.output_throughput_per_gpu; }},
      {"total_throughput_per_gpu", kTotalThroughput, [](const Run& run) { return run.total_throughput_per_gpu; }},
      {"request_goodput", kGoodput, [](const Run& run) { return run.request_goodput; }},
      {"slo_attainment", kGoodput, [](const Run& run) { return run.slo_attainment; }},
      {"mean_ttft_ms", kTtft, [](const Run& run) { return run.ttft.mean; }},
      {"median_ttft_ms", kTtft, [](const Run& run) { return run.ttft.median; }},
      {"p99_ttft_ms", kTtft, [](const Run& run) { return run.ttft.p99; }, true},
      {"mean_tpot_ms", kTpot, [](const Run& run) { return run.tpot.mean; }},
      {"median_tpot_ms", kTpot, [](const Run& run) { return run.tpot.median; }},
      {"p99_tpot_ms", kTpot, [](const Run& run) { return run.tpot.p99; }, true},
      {"median_itl_ms", kItl, [](const Run& run) { return run.itl.median; }},
      {"p99_itl_ms", kItl, [](const Run& run) { return run.itl.p99; }, true},
      {"mean_e2e_latency_ms", kEndToEnd, [](const Run& run) { return run.e2e.mean; }},
      {"median_e2e_latency_ms", kEndToEnd, [](const Run& run) { return run.e2e.median; }},
      {"p99_e2e_latency_ms", kEndToEnd, [](const Run& run) { return run.e2e.p99; }, true},
      {"prefill_ms", kTtft, [](const Run& run) { return run.prefill_ms; }},
      {"decode_step_ms", kTpot, [](const Run& run) { return run.decode_step_ms; }}};
  return kMetrics;
}

const Metric* FindMetric(std::string_view name) {
  const std::span<const Metric> metrics = AllMetrics();
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? nullptr : &*found;
}

}  // namespace stepscope::results
