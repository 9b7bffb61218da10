// Compares two sets of benchmark results.
//
// Each side's runs are grouped by load, after outdated runs are dropped, and each load is paired with the same load on
// the other side. A metric's change is the difference of its means, with a 95% interval by Welch's method. Runs are
// assumed to be independent. Whatever cannot be paired, or did different work, is reported and keeps a gate from
// passing silently.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/statistics.h"
#include "diagnosis/results/gate.h"
#include "diagnosis/results/metrics.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::results {

struct MetricChange {
  const Metric* metric = nullptr;
  std::array<std::vector<double>, 2> values;  // The value in each run, before and after. Neither is empty.
  std::optional<double> change;               // The change of the mean, as a share. Empty if the mean was 0.
  std::optional<Interval> interval;           // The 95% interval of `change`. Empty with one run per side.
  Verdict verdict = Verdict::kTooFewRuns;
};

struct LoadChange {
  std::string load;  // A description such as "concurrency 8".
  std::vector<MetricChange> metrics;
};

struct Comparison {
  struct Side {
    std::string path, engine;
    std::int64_t runs = 0;  // The number of runs that finished and are not outdated.
  };

  std::array<Side, 2> sides;
  std::vector<LoadChange> loads;
  // How the server's settings changed, at the first compared load whose runs on both sides record them.
  std::optional<std::vector<SettingChange>> settings;
  std::vector<std::string> caveats;
  std::optional<Gate> gate;
};

// The runs that one path holds, oldest first.
struct Source {
  std::string path;
  std::vector<Run> runs;
};

// Each side has at least one source. Further sources are repeats of the first.
Comparison Compare(std::array<std::vector<Source>, 2> sides, std::optional<double> fail_above);

}  // namespace stepscope::results
