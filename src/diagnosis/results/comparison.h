// What changed between two sets of benchmark results.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/statistics.h"
#include "diagnosis/results/gate.h"
#include "diagnosis/results/metrics.h"

namespace stepscope::results {

struct MetricChange {
  const Metric* metric = nullptr;
  std::array<std::vector<double>, 2> values;  // Of each run, before and after. Neither is empty.
  std::optional<double> change;               // Of the mean, as a share. It is not known where the mean was 0.
  std::optional<Interval> interval;           // Of `change`, at 95%. It is not known with one run a side.
  Verdict verdict = Verdict::kTooFewRuns;
};

struct LoadChange {
  std::string load;  // In words.
  std::vector<MetricChange> metrics;
};

struct Comparison {
  struct Side {
    std::string path, engine;
    std::int64_t runs = 0;  // That finished, and are not outdated.
  };

  std::array<Side, 2> sides;
  std::vector<LoadChange> loads;
  std::vector<std::string> caveats;
  std::optional<Gate> gate;
};

// What one path held, oldest first.
struct Source {
  std::string path;
  std::vector<Run> runs;
};

// Each side has one source or more. Further sources are repeats of the first.
Comparison Compare(std::array<std::vector<Source>, 2> sides, std::optional<double> fail_above);

}  // namespace stepscope::results
