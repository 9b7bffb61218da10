#include "diagnosis/results/metrics.h"

#include <algorithm>

namespace stepscope::results {

std::string Metric::TitleWithUnit() const {
  return std::string(title) + (unit.empty() ? "" : " (" + std::string(unit) + ")");
}

std::span<const Metric> AllMetrics() {
  using enum Measure;
  using Statistics = LatencyStatistics;
  static constexpr Metric kMetrics[] = {
      {"request_throughput", "Request throughput", "req/s", kTotalThroughput, &Run::request_throughput},
      {"output_throughput", "Output token throughput", "tok/s", kOutputThroughput, &Run::output_throughput},
      {"total_throughput", "Total token throughput", "tok/s", kTotalThroughput, &Run::total_throughput},
      {"output_throughput_per_gpu", "Output per GPU", "tok/s", kOutputThroughput, &Run::output_throughput_per_gpu},
      {"total_throughput_per_gpu", "Total per GPU", "tok/s", kTotalThroughput, &Run::total_throughput_per_gpu},
      {"request_goodput", "Request goodput", "req/s", kGoodput, &Run::request_goodput},
      {"slo_attainment", "SLO attainment", "", kGoodput, &Run::slo_attainment},
      {"mean_ttft_ms", "Mean TTFT", "ms", kTtft, nullptr, &Run::ttft, &Statistics::mean},
      {"median_ttft_ms", "Median TTFT", "ms", kTtft, nullptr, &Run::ttft, &Statistics::median},
      {"p99_ttft_ms", "P99 TTFT", "ms", kTtft, nullptr, &Run::ttft, &Statistics::p99},
      {"mean_tpot_ms", "Mean TPOT", "ms", kTpot, nullptr, &Run::tpot, &Statistics::mean},
      {"median_tpot_ms", "Median TPOT", "ms", kTpot, nullptr, &Run::tpot, &Statistics::median},
      {"p99_tpot_ms", "P99 TPOT", "ms", kTpot, nullptr, &Run::tpot, &Statistics::p99},
      {"median_itl_ms", "Median ITL", "ms", kItl, nullptr, &Run::itl, &Statistics::median},
      {"p99_itl_ms", "P99 ITL", "ms", kItl, nullptr, &Run::itl, &Statistics::p99},
      {"mean_e2e_latency_ms", "Mean E2E latency", "ms", kEndToEnd, nullptr, &Run::e2e, &Statistics::mean},
      {"median_e2e_latency_ms", "Median E2E latency", "ms", kEndToEnd, nullptr, &Run::e2e, &Statistics::median},
      {"p99_e2e_latency_ms", "P99 E2E latency", "ms", kEndToEnd, nullptr, &Run::e2e, &Statistics::p99},
      {"prefill_ms", "Prefill time", "ms", kTtft, &Run::prefill_ms},
      {"decode_step_ms", "Decode step time", "ms", kTpot, &Run::decode_step_ms}};
  return kMetrics;
}

const Metric* FindMetric(std::string_view name) {
  const std::span<const Metric> metrics = AllMetrics();
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? nullptr : &*found;
}

}  // namespace stepscope::results
