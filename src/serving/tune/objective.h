#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "diagnosis/requests/summary.h"
#include "diagnosis/results/result.h"

namespace stepscope::tune {

// Formats a value with about three significant digits, as in "12.3 tokens/s".
std::string FormatFigure(double value, const std::string& unit);

// The figure that a search optimises, which is one field of a benchmark's result.
class Objective {
 public:
  // An empty name means goodput if `summary_options` has latency limits, and throughput otherwise. Throws InputError.
  Objective(const std::string& name, const requests::SummaryOptions& summary_options);

  const std::string& field() const { return field_; }
  bool is_latency() const { return field_.ends_with("_ms"); }
  bool is_goodput() const { return field_ == "request_goodput"; }
  std::string unit() const;
  // Returns text such as "goodput within ttft 500 ms".
  const std::string& Describe() const { return description_; }
  std::string Format(double value) const { return FormatFigure(value, unit()); }

  // Rates are divided by the number of GPUs, so that configurations of different sizes can be compared.
  std::optional<double> ValueOf(const results::Run& run, std::int64_t gpus) const;
  // Converts a value to a score, for which higher is always better.
  double Score(double value) const { return is_latency() ? 1 / value : value; }
  // Converts a ratio of scores to a gain. A gain of 0.25 is a quarter more throughput, or a quarter less latency.
  double Gain(double ratio) const { return is_latency() ? 1 - 1 / ratio : ratio - 1; }

 private:
  std::string field_;
  std::string description_;
};

}  // namespace stepscope::tune
