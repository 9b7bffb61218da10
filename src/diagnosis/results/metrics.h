// The figures of a run that can be better or worse.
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
  std::string_view name;  // As in the results of `bench`.
  std::optional<double> (*of)(const Run&);
  Measure measure;
  bool is_tail = false;  // One run says too little of it for a gate.

  bool higher_is_better() const { return measure <= Measure::kGoodput; }
  // It holds no time in queues, and so varies little between the runs of one server.
  bool is_steady() const { return !is_tail && (measure == Measure::kOutputThroughput || measure == Measure::kTpot); }
};

// In the order in which reports list them.
std::span<const Metric> AllMetrics();

// Null for an unknown name.
const Metric* FindMetric(std::string_view name);

}  // namespace stepscope::results
