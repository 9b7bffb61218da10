#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "base/core/statistics.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

inline std::optional<Nanos> LongestGapOf(const requests::Request& request) {
  return requests::IfKnown(request.longest_gap);
}

// Returns a quantile of the times that `measure` gives. It is called once for each request, in the table's order.
std::optional<Nanos> TailOf(const requests::Table& table, const auto& measure, double quantile = 0.99) {
  std::vector<Nanos> times;
  times.reserve(table.requests.size());
  for (const requests::Request& request : table.requests) {
    if (const std::optional<Nanos> time = measure(request)) times.push_back(*time);
  }
  return times.empty() ? std::nullopt : std::optional(Quantile(std::move(times), quantile));
}

}  // namespace stepscope::latency
