// Decides which configuration to launch next, and what the launches prove. The search knows nothing about servers: it
// calls a TrialRunner, which tests replace with a simulation.
//
// The search is a greedy hill climb followed by an independent confirmation. Each round launches every proposed change
// once on top of the current best configuration, and adopts the one that leads. Rounds continue until no change helps
// or the budget runs low. The leader of many noisy launches has usually been lucky, so its apparent gain is too high.
// The winner is therefore launched again in pairs with the baseline (see PairedTest), and only those fresh launches
// decide the verdict and the reported gain.
//
// The search assumes that noise and gains multiply a score, so it works with logarithms. It assumes that the machine's
// speed drifts slowly compared with a launch, and that a change which helps does so by itself: it will miss two flags
// that help only together. It is deterministic, so replaying stored launches repeats its decisions.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "serving/tune/significance.h"

namespace stepscope::tune {

// The runner numbers the trials, and the user's own configuration is the first.
inline constexpr int kBaseline = 0;
// The search reserves time for this many launches, for the final confirmation.
inline constexpr double kLaunchesToConfirm = 2 * kMinPairs + 1;

// kCompare is a paired test of whether to keep a further change. kConfirm is the paired test against the baseline.
enum class Purpose : std::uint8_t { kSearch, kCompare, kConfirm, kProfile };
constexpr auto NamesOf(Purpose) {
  using enum Purpose;
  return std::to_array<Named<Purpose>>(
      {{kSearch, "search"}, {kCompare, "compare"}, {kConfirm, "confirm"}, {kProfile, "profile"}});
}

struct LaunchRequest {
  int trial = kBaseline;
  int reference = kBaseline;  // The other side of a pair, or else the trial that this one was built on.
  Purpose purpose = Purpose::kSearch;
  std::optional<double> check_from;  // A launch with at least this score may win, so it must pass further checks.
};

struct LaunchOutcome {
  bool usable = true;    // False if the launch failed or was rejected.
  double score = 0;      // Higher is better, and it is never negative.
  bool checked = false;  // The accuracy and stability checks ran.
};

// A trial that adds one change to another trial.
struct Proposal {
  int trial = kBaseline;
  std::string change;         // Identifies the change, whichever trial it is added to.
  std::string setting_names;  // Equal for changes that give different values to the same flags.
};

struct OutOfTime {};

class TrialRunner {
 public:
  virtual ~TrialRunner() = default;
  // Launches a trial once. May throw OutOfTime.
  virtual LaunchOutcome Run(const LaunchRequest& request) = 0;
  // Returns the changes to try on top of a trial that has been launched, most promising first. May throw OutOfTime.
  virtual std::vector<Proposal> Propose(int trial) = 0;
  // Returns whether this launch was made before the search was resumed, and so would take no time.
  virtual bool IsStored(const LaunchRequest& /*request*/) const { return false; }
  // Estimates how many more launches fit in the budget.
  virtual double LaunchesLeft() const = 0;
};

enum class SearchVerdict : std::uint8_t { kImproved, kNoGain, kInconclusive };
constexpr auto NamesOf(SearchVerdict) {
  using enum SearchVerdict;
  return std::to_array<Named<SearchVerdict>>(
      {{kImproved, "improved"}, {kNoGain, "no_gain"}, {kInconclusive, "inconclusive"}});
}

struct SearchSummary {
  SearchVerdict verdict = SearchVerdict::kNoGain;
  int best = kBaseline;        // Proved better than the baseline only if the verdict is kImproved.
  std::optional<Ratio> ratio;  // The confirmed ratio of its score to the baseline's.
  int pairs = 0;
  bool out_of_time = false;
  std::map<int, double> search_ratios;  // Each trial's unconfirmed ratio to the trial that it was built on.
};

SearchSummary Search(TrialRunner& runner);

}  // namespace stepscope::tune
