#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/json.h"
#include "base/core/statistics.h"

// What changed between benchmark results: ours, or those of SGLang's or vLLM's client.
namespace stepscope::bench {

// `kFaster` is the better way, whichever way the figure goes.
enum class Verdict : std::uint8_t { kTooFewRuns, kWithinNoise, kSlower, kFaster };
constexpr auto NamesOf(Verdict) {
  using enum Verdict;
  return std::to_array<Named<Verdict>>(
      {{kTooFewRuns, "too_few_runs"}, {kWithinNoise, "within_noise"}, {kSlower, "slower"}, {kFaster, "faster"}});
}

struct MetricChange {
  std::string name;                           // Of our field.
  std::array<std::vector<double>, 2> values;  // Of each run, before and after.
  bool higher_is_better = false;
  std::optional<double> change;      // Of the mean, as a share. Nothing where it was 0.
  std::optional<Interval> interval;  // Of `change`, at 95%. Nothing with one run a side.
  Verdict verdict = Verdict::kTooFewRuns;
};

struct LoadChange {
  std::string load;  // In words.
  std::vector<MetricChange> metrics;
};

struct Comparison {
  struct Side {
    std::string path, engine;
    std::int64_t runs = 0;
  };
  struct Gate {
    double bar = 0;
    std::optional<bool> passed;  // Nothing where it could not judge.
    std::string message;
  };

  std::array<Side, 2> sides;
  std::vector<LoadChange> loads;
  std::vector<std::string> caveats;
  std::optional<Gate> gate;
};

// By its first row. False for a trace, and for what is no regular file.
bool IsResultFile(const std::string& path);

// Each side has one file or more. Throws InputError.
Comparison CompareResults(const std::array<std::vector<std::string>, 2>& paths, std::optional<double> fail_above);

}  // namespace stepscope::bench
