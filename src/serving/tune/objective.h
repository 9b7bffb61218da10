#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "diagnosis/results/result.h"
#include "serving/bench/summary.h"

namespace stepscope::tune {

// "12.3 tokens/s"
std::string FormatFigure(double value, const std::string& unit);

// What a search makes better: one field of a benchmark's result.
class Objective {
 public:
  // No name is goodput where there are limits, else throughput. Throws InputError.
  Objective(const std::string& name, const bench::Measures& measures);

  const std::string& field() const { return field_; }
  bool is_latency() const { return field_.ends_with("_ms"); }
  bool is_goodput() const { return field_ == "request_goodput"; }
  std::string unit() const;
  // "goodput within ttft 500 ms"
  std::string Describe() const;
  std::string Format(double value) const { return FormatFigure(value, unit()); }

  // A rate is for each GPU.
  std::optional<double> ValueOf(const results::Run& run, std::int64_t gpus) const;
  // Higher is better.
  double Merit(double value) const { return is_latency() ? 1 / value : value; }
  // From a ratio of merits: 0.25 is a quarter more, or a quarter less latency.
  double Gain(double ratio) const { return is_latency() ? 1 - 1 / ratio : ratio - 1; }

 private:
  std::string field_;
  bench::Measures measures_;
};

}  // namespace stepscope::tune
