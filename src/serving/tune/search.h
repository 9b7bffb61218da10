// Which set-up to launch next, and what the launches prove. It knows no server: a simulation can stand in for one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

namespace stepscope::tune {

// Set-ups are numbered by the lab.
inline constexpr int kBaseline = 0;
inline constexpr int kFewestPairs = 3;
// Launches reserved for the final confirmation.
inline constexpr double kLaunchesToConfirm = 2 * kFewestPairs + 1;

// Only launches that confirm count for the reported gain. Those that compare decide whether a further change is kept.
enum class Purpose : std::uint8_t { kSearch, kCompare, kConfirm, kProfile };
constexpr auto NamesOf(Purpose) {
  using enum Purpose;
  return std::to_array<Named<Purpose>>(
      {{kSearch, "search"}, {kCompare, "compare"}, {kConfirm, "confirm"}, {kProfile, "profile"}});
}

struct Order {
  int setup = kBaseline;
  int rival = kBaseline;  // What it is held against; in a search, the set-up that it was built on.
  Purpose purpose = Purpose::kSearch;
  std::optional<double> check_from;  // With at least this merit it may win, so its accuracy and stability are checked.
};

struct Outcome {
  bool usable = true;  // False where it failed, lost accuracy or changed nothing.
  double merit = 0;    // Higher is better, and it is never negative.
  bool checked = false;
};

// One change on top of a set-up.
struct Proposal {
  int setup = kBaseline;
  std::string change;  // The same on top of any set-up.
  std::string knob;    // The same for values that exclude each other.
};

struct OutOfTime {};

class Lab {
 public:
  virtual ~Lab() = default;
  // These two may throw OutOfTime.
  virtual Outcome Launch(const Order& order) = 0;
  // For a set-up that has been launched. The most promising comes first.
  virtual std::vector<Proposal> Propose(int setup) = 0;
  // Whether that launch was made before the search was resumed, and so costs no time.
  virtual bool HasMade(const Order& /*order*/) const { return false; }
  // In the rest of the budget.
  virtual double LaunchesLeft() const = 0;
};

enum class Verdict : std::uint8_t { kImproved, kNoGain, kInconclusive };
constexpr auto NamesOf(Verdict) {
  using enum Verdict;
  return std::to_array<Named<Verdict>>(
      {{kImproved, "improved"}, {kNoGain, "no_gain"}, {kInconclusive, "inconclusive"}});
}

// Of two merits, with its 95% interval.
struct Ratio {
  double estimate = 1, low = 1, high = 1;
};

struct Conclusion {
  Verdict verdict = Verdict::kNoGain;
  int best = kBaseline;  // It is proved only where the verdict is kImproved.
  // Of `best` to the baseline, from the confirming pairs. Nothing with fewer than two, or where the baseline's merit is
  // 0.
  std::optional<Ratio> ratio;
  int pairs = 0;
  bool out_of_time = false;
  std::map<int, double> seen_ratios;  // Of each set-up to the one that it was built on. Chance is in them.
};

Conclusion Search(Lab& lab);

}  // namespace stepscope::tune
