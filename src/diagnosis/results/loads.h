// Groups runs by load. Two runs had the same load if they had the same concurrency, rate and arrival pattern, and
// similar mean request lengths. The lengths of a failed or interrupted run are ignored.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/results/metrics.h"

namespace stepscope::results {

// The runs of one side that had the same load, oldest first. There is at least one.
struct Load {
  std::vector<Run> runs;

  // Returns the newest run that finished, or else the newest run.
  const Run& representative() const;
};

// Returns whether the run reached its end and completed at least one request.
bool Finished(const Run& run);

bool HaveSameLoad(const Run& a, const Run& b);

// Runs of different deployments go into different loads.
std::vector<Load> GroupByLoad(std::vector<Run> runs);

// Returns a text such as "concurrency 8, 1000 tokens in and 200 out".
std::string DescribeLoad(const Run& run);

// Returns the values that `get` finds in the runs that finished.
std::vector<double> ValuesOf(const std::vector<Run>& runs, const std::function<std::optional<double>(const Run&)>& get);
std::vector<double> ValuesOf(const std::vector<Run>& runs, const Metric& metric);

}  // namespace stepscope::results
