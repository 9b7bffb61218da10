// The metrics of a run that a comparison reports, with their keys, titles and units.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/core/enum_names.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// What a metric measures. Clients differ in which statistics of each they report.
enum class Measure : std::uint8_t { kTotalThroughput, kOutputThroughput, kGoodput, kTtft, kTpot, kItl, kEndToEnd };
constexpr auto NamesOf(Measure) {
  using enum Measure;
  return std::to_array<Named<Measure>>({{kTotalThroughput, "total throughput"},
                                        {kOutputThroughput, "output throughput"},
                                        {kGoodput, "goodput"},
                                        {kTtft, "TTFT"},
                                        {kTpot, "TPOT"},
                                        {kItl, "ITL"},
                                        {kEndToEnd, "end-to-end latency"}});
}

struct Metric {
  std::string_view name;  // The key in the results of `bench` and in resources/result_formats.toml.
  std::string_view title, unit;
  Measure measure;
  // A metric is either a field of Run, or a statistic of one of its latencies.
  std::optional<double> Run::*field = nullptr;
  LatencyStatistics Run::*latency = nullptr;
  std::optional<double> LatencyStatistics::*statistic = nullptr;

  std::optional<double> ValueIn(const Run& run) const {
    return field != nullptr ? run.*field : run.*latency.*statistic;
  }
  std::string TitleWithUnit() const;
  bool higher_is_better() const { return measure <= Measure::kGoodput; }
  // A tail latency varies too much for a gate to rely on a single run.
  bool is_tail() const { return statistic == &LatencyStatistics::p99; }
  // A steady metric includes no queueing, so it varies little between the runs of one server.
  bool is_steady() const { return !is_tail() && (measure == Measure::kOutputThroughput || measure == Measure::kTpot); }
};

// Returns the metrics in the order in which reports list them.
std::span<const Metric> AllMetrics();

// Returns null if no metric has that name.
const Metric* FindMetric(std::string_view name);

}  // namespace stepscope::results
