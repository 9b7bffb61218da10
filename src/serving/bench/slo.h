// Judges the loads of a benchmark against the SLOs of --goodput.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// A load meets the SLOs if this share of its requests do, unless --min-attainment gives another.
inline constexpr double kDefaultMinAttainment = 0.9;

// The runs at one load, taken together. Runs that were cut short are left out.
struct JudgedLoad {
  Point point;
  double attainment = 0;  // The share of all sent requests that met every SLO. A failed request is a miss.
  // A run did not keep to its request rate. Its latencies then leave out a wait, or would grow in a longer run.
  bool missed_rate = false;
};

struct LoadWithinSlo {
  double min_attainment = kDefaultMinAttainment;
  std::vector<JudgedLoad> loads;         // Ordered by rate and then by concurrency. A load without a limit is last.
  std::optional<JudgedLoad> highest;     // The last of them that met the SLOs, if any did.
  std::optional<JudgedLoad> lower_miss;  // A load that missed them, although it is no higher than `highest`.

  bool Meets(const JudgedLoad& load) const { return load.attainment >= min_attainment && !load.missed_rate; }
};

// Returns nothing unless the result has the attainment of at least two loads.
std::optional<LoadWithinSlo> HighestLoadWithinSlo(const BenchResult& result);

// Returns a few sentences that name the highest load, and say what counts as meeting the SLOs.
std::string Describe(const LoadWithinSlo& within);
Json ToJson(const LoadWithinSlo& within);

// Returns why the result fails --min-attainment, or an empty text if it passes or the flag was not given. Every load
// must reach that share.
std::string CheckMinAttainment(const BenchResult& result);

}  // namespace stepscope::bench
