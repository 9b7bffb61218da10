#include "diagnosis/results/metrics.h"

#include <algorithm>

namespace stepscope::results {

std::span<const Metric> AllMetrics() {
  using enum Measure;
  static constexpr Metric kMetrics[] = {
      {"request_throughput", [](const Run& run) { return run.request_throughput; }, kTotalThroughput},
      {"output_throughput", [](const Run& run) { return run.output_throughput; }, kOutputThroughput},
      {"total_throughput", [](const Run& run) { return run.total_throughput; }, kTotalThroughput},
      {"output_throughput_per_gpu", [](const Run& run) { return run.output_throughput_per_gpu; }, kOutputThroughput},
      {"total_throughput_per_gpu", [](const Run& run) { return run.total_throughput_per_gpu; }, kTotalThroughput},
      {"request_goodput", [](const Run& run) { return run.request_goodput; }, kGoodput},
      {"slo_attainment", [](const Run& run) { return run.slo_attainment; }, kGoodput},
      {"mean_ttft_ms", [](const Run& run) { return run.ttft.mean; }, kTtft},
      {"median_ttft_ms", [](const Run& run) { return run.ttft.median; }, kTtft},
      {"p99_ttft_ms", [](const Run& run) { return run.ttft.p99; }, kTtft, true},
      {"mean_tpot_ms", [](const Run& run) { return run.tpot.mean; }, kTpot},
      {"median_tpot_ms", [](const Run& run) { return run.tpot.median; }, kTpot},
      {"p99_tpot_ms", [](const Run& run) { return run.tpot.p99; }, kTpot, true},
      {"median_itl_ms", [](const Run& run) { return run.itl.median; }, kItl},
      {"p99_itl_ms", [](const Run& run) { return run.itl.p99; }, kItl, true},
      {"mean_e2e_latency_ms", [](const Run& run) { return run.e2e.mean; }, kEndToEnd},
      {"median_e2e_latency_ms", [](const Run& run) { return run.e2e.median; }, kEndToEnd},
      {"p99_e2e_latency_ms", [](const Run& run) { return run.e2e.p99; }, kEndToEnd, true},
      {"prefill_ms", [](const Run& run) { return run.prefill_ms; }, kTtft},
      {"decode_step_ms", [](const Run& run) { return run.decode_step_ms; }, kTpot}};
  return kMetrics;
}

const Metric* FindMetric(std::string_view name) {
  const std::span<const Metric> metrics = AllMetrics();
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? nullptr : &*found;
}

}  // namespace stepscope::results
