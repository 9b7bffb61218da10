// Sorts runs into loads. Runs had the same load if they had the same concurrency, rate and pattern of traffic, and
// requests of about the same mean lengths. The lengths of a run that failed or was interrupted are not looked at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnosis/results/result.h"

namespace stepscope::results {

// The runs of one side that had the same load, oldest first. There is at least one.
struct Load {
  std::vector<Run> runs;

  // The newest run that finished, or else the newest.
  const Run& example() const;
};

// Whether it ran to its end with at least one request completed.
bool Finished(const Run& run);

bool HaveSameLoad(const Run& a, const Run& b);

// Runs of different deployments are in different loads.
std::vector<Load> SortIntoLoads(std::vector<Run> runs);

// "concurrency 8, 1000 tokens in and 200 out".
std::string DescribeLoad(const Run& run);

// The metric's values in the finished runs that have it.
std::vector<double> ValuesOf(const std::vector<Run>& runs, std::optional<double> (*metric)(const Run&));

}  // namespace stepscope::results
