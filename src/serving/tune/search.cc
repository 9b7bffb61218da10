#include "serving/tune/search.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/core/statistics.h"

namespace stepscope::tune {
namespace {

// A large gain must also exceed this many standard deviations of the noise. It is then adopted without a paired test.
constexpr double kLargeGainInDeviations = 4;
// The assumed standard deviation of a launch's log score. It has the weight of one observation in the estimate.
constexpr double kPriorDeviation = 0.05;
// The current best is launched again after this many candidates, to follow any drift of the machine.
constexpr int kMaxCandidatesInARow = 4;
// A launch's weight in a trial's level falls by a factor of e over this many launches.
constexpr double kDriftLaunches = 6;
// The two leaders of a round get up to this many more launches while they are within kTieInErrors standard errors.
constexpr int kMaxTieBreaks = 3;
constexpr double kTieInErrors = 0.8;

// In this class a gain is a difference of log scores, and time is counted in usable search launches.
class HillClimber {
 public:
  explicit HillClimber(TrialRunner& runner) : runner_(runner) {}

  SearchSummary Run() {
    try {
      Launch(kBaseline, kBaseline, 0);
      // If the winner fails during its confirmation, the climb is repeated without it.
      do {
        Climb();
        if (best_ != kBaseline) RunPairedTest(best_, kBaseline, Purpose::kConfirm);
      } while (trials_[best_].failed);
    } catch (const OutOfTime&) {
      out_of_time_ = true;
    }
    return Summarise();
  }

 private:
  struct Sample {
    int time = 0;
    double log_score = 0;
  };
  struct TrialState {
    int base = kBaseline;
    std::vector<Sample> samples;
    bool failed = false, checked = false;
  };

  void Launch(int trial, int base, std::optional<double> check_from) {
    const LaunchOutcome outcome = runner_.Run({trial, base, Purpose::kSearch, check_from});
    TrialState& state = trials_[trial];
    if (state.samples.empty()) state.base = base;
    state.failed |= !outcome.usable;
    state.checked |= outcome.checked;
    if (outcome.usable) state.samples.push_back({++time_, LogScore(outcome.score)});
  }

  void RelaunchBest() { Launch(best_, trials_[best_].base, std::nullopt); }

  // The slow accuracy and stability checks run only once for a trial, and only if it beats the current best.
  void LaunchCandidate(int trial) {
    const double score_to_beat = std::exp(Level(best_, time_) + kMinGain);
    Launch(trial, best_, trials_[trial].checked ? std::nullopt : std::optional(score_to_beat));
  }

  // Estimates the trial's log score at `time`, giving more weight to the launches that are nearest to it.
  double Level(int trial, int time) const {
    double sum = 0, weights = 0;
    for (const Sample& sample : trials_.at(trial).samples) {
      const double weight = std::exp(-std::abs(sample.time - time) / kDriftLaunches);
      sum += weight * sample.log_score;
      weights += weight;
    }
    return sum / weights;
  }

  // A trial that mostly scores 0 cannot be the denominator of a ratio.
  bool HasPositiveLevel(int trial) const { return Level(trial, time_) > LogScore(0) / 2; }

  // Compares each launch of the trial with the level of `base` at the same time, which removes slow drift.
  double Gain(int trial, int base) const {
    std::vector<double> gains;
    for (const Sample& sample : trials_.at(trial).samples) gains.push_back(sample.log_score - Level(base, sample.time));
    return Mean(gains);
  }
  double Gain(const Proposal& proposal) const { return Gain(proposal.trial, best_); }

  // Leaves out launches that scored 0.
  std::vector<double> LogScores(int trial) const {
    std::vector<double> logs;
    for (const Sample& sample : trials_.at(trial).samples) {
      if (sample.log_score > LogScore(0)) logs.push_back(sample.log_score);
    }
    return logs;
  }

  // Estimates the standard deviation of the difference between two launches of one trial, pooled over all trials.
  double Noise() const {
    double squares = kPriorDeviation * kPriorDeviation, freedom = 1;
    for (const auto& [trial, state] : trials_) {
      const std::vector<double> logs = LogScores(trial);
      if (logs.size() < 2) continue;
      squares += SquaredDeviations(logs);
      freedom += static_cast<double>(logs.size() - 1);
    }
    return std::sqrt(2 * squares / freedom);
  }

  bool IsLarge(double gain) const { return gain > std::max(kLargeGain, kLargeGainInDeviations * Noise()); }

  bool HasHugeGain(int trial) const {
    return trial != kBaseline && HasPositiveLevel(kBaseline) && Gain(trial, kBaseline) >= kHugeGain;
  }

  // Returns whether this many launches would still leave time to confirm `leader`, and records it if not.
  bool HasTimeFor(double launches, int leader) {
    const double reserved = HasHugeGain(leader) ? 2 * kMinPairsForHugeGain + 1 : kLaunchesToConfirm;
    const bool has_time = runner_.LaunchesLeft() >= launches + reserved;
    out_of_time_ |= !has_time;
    return has_time;
  }

  void Climb() {
    std::set<int> visited;
    gain_of_change_.clear();
    for (std::optional<int> next = kBaseline; next; next = RunRound(visited)) {
      best_ = *next;
      visited.insert(best_);
    }
  }

  // A change that gained nothing in an earlier round is retried only after a large gain, which may have moved the
  // bottleneck. A change that clearly did harm is never retried.
  bool IsWorthTrying(const Proposal& proposal) const {
    const auto earlier = gain_of_change_.find(proposal.change);
    if (earlier == gain_of_change_.end()) return true;
    return earlier->second > (IsLarge(Gain(best_, trials_.at(best_).base)) ? -2 * Noise() : kMinGain);
  }

  // Drops the trials that failed, and sorts the rest by gain, highest first.
  void Rank(std::vector<Proposal>& ranking) const {
    std::erase_if(ranking, [&](const Proposal& each) { return trials_.at(each.trial).failed; });
    std::ranges::stable_sort(ranking, std::greater(), [&](const Proposal& each) { return Gain(each); });
  }

  // Launches each proposal once, and returns them ranked. It stops early when time runs low. After a large gain it
  // tries only other values of the same flag, because the other flags are better tried on top of that gain.
  std::vector<Proposal> ScreenProposals(const std::set<int>& visited) {
    std::vector<Proposal> ranking;
    int in_a_row = 0;
    const std::vector<Proposal> proposals = runner_.Propose(best_);
    for (const Proposal& proposal : proposals) {
      if (visited.contains(proposal.trial) || !IsWorthTrying(proposal)) continue;
      const auto sets_other_flags = [&](const Proposal& each) { return each.setting_names != proposal.setting_names; };
      const double top_gain = ranking.empty() ? 0 : Gain(ranking[0]);
      if (IsLarge(top_gain) && sets_other_flags(ranking[0])) break;
      if (!trials_.contains(proposal.trial)) {
        // After a huge gain, time is reserved for the other flags before it is spent on another value of this one.
        const int leader = top_gain > kMinGain ? ranking[0].trial : best_;
        const auto others =
            IsLarge(top_gain) && HasHugeGain(leader) ? std::ranges::count_if(proposals, sets_other_flags) : 0;
        if (leader != kBaseline && !HasTimeFor(1 + static_cast<double>(others), leader)) break;
        if (++in_a_row > kMaxCandidatesInARow) {
          RelaunchBest();
          in_a_row = 1;
        }
        LaunchCandidate(proposal.trial);
      }
      if (trials_[proposal.trial].failed) gain_of_change_.emplace(proposal.change, -INFINITY);
      ranking.push_back(proposal);
      Rank(ranking);
    }
    if (in_a_row == 0 || ranking.empty() || IsLarge(Gain(ranking[0]))) return ranking;
    // If the current best has had only one launch, a lucky score there could hide a real gain.
    if (trials_[best_].samples.size() < 2 && Gain(ranking[0]) > -2 * Noise() && HasTimeFor(1, best_)) RelaunchBest();
    Rank(ranking);
    return ranking;
  }

  // While the two leaders are too close to tell apart, launches the one that has had fewer launches.
  void BreakTie(std::vector<Proposal>& ranking) {
    for (int i = 0; i < kMaxTieBreaks && ranking.size() > 1; ++i) {
      const auto first_count = static_cast<double>(trials_[ranking[0].trial].samples.size());
      const auto second_count = static_cast<double>(trials_[ranking[1].trial].samples.size());
      const double error = Noise() * std::sqrt((1 / first_count + 1 / second_count) / 2), gain = Gain(ranking[0]);
      const bool is_tie = gain >= 0 && !IsLarge(gain) && gain - Gain(ranking[1]) <= kTieInErrors * error;
      if (!is_tie || runner_.LaunchesLeft() < 1 + kLaunchesToConfirm) break;
      LaunchCandidate(ranking[second_count < first_count ? 1 : 0].trial);
      Rank(ranking);
    }
  }

  // Returns the trial that replaces the current best, if there is one.
  std::optional<int> RunRound(const std::set<int>& visited) {
    if (best_ != kBaseline && !HasTimeFor(1, best_)) return std::nullopt;
    std::vector<Proposal> ranking = ScreenProposals(visited);
    BreakTie(ranking);
    for (const Proposal& each : ranking) gain_of_change_[each.change] = Gain(each);
    for (; !ranking.empty() && Gain(ranking[0]) > kMinGain; Rank(ranking)) {
      const int leader = ranking[0].trial;
      if (!trials_[leader].checked) Launch(leader, best_, 0);
      const double gain = Gain(leader, best_);
      if (trials_[leader].failed || gain <= kMinGain) continue;
      // The final confirmation tests the first change. It cannot tell whether a later change adds anything, so a later
      // change needs a large gain or a paired test of its own.
      if (best_ == kBaseline || IsLarge(gain)) return leader;
      if (gain < Noise() / 2 || !HasTimeFor(2 * kMinPairs, best_)) break;
      if (RunPairedTest(leader, best_, Purpose::kCompare).ShowsGain() && !trials_[leader].failed) return leader;
      if (!trials_[leader].failed) break;
    }
    return std::nullopt;
  }

  const PairedTest& RunPairedTest(int trial, int reference, Purpose purpose) {
    auto& [test, finished] = tests_[{trial, reference}];
    test.earlier_candidate = LogScores(trial);
    test.earlier_reference = LogScores(reference);
    while (!finished && (purpose == Purpose::kConfirm || HasTimeFor(2, best_))) {
      const bool candidate_first = test.pairs() % 2 == 1;
      for (const bool is_candidate : {candidate_first, !candidate_first}) {
        const int launched = is_candidate ? trial : reference;
        const LaunchOutcome outcome = runner_.Run({launched, is_candidate ? reference : trial, purpose});
        if (!outcome.usable) {
          trials_[launched].failed = true;
          return test;
        }
        (is_candidate ? test.candidate : test.reference).push_back(outcome.score);
      }
      // A resumed search uses a stored third pair even if two were enough.
      const bool has_more = test.pairs() < kMinPairs && runner_.IsStored({trial, reference, purpose});
      finished = (test.ShowsGain() && !has_more) || test.IsFutile() || test.pairs() == kMaxPairs;
    }
    return test;
  }

  SearchSummary Summarise() {
    using enum SearchVerdict;
    const int best = trials_[best_].failed ? kBaseline : best_;
    const PairedTest& test = tests_[{best, kBaseline}].first;
    const bool rules_out_gain = !out_of_time_ && (best == kBaseline || test.IsFutile());
    const SearchVerdict verdict = test.ShowsGain() ? kImproved : rules_out_gain ? kNoGain : kInconclusive;
    SearchSummary summary{verdict, best, test.EstimateRatio(), test.pairs(), out_of_time_};
    for (const auto& [trial, state] : trials_) {
      if (trial != kBaseline && !state.samples.empty() && HasPositiveLevel(state.base))
        summary.search_ratios[trial] = std::exp(Gain(trial, state.base));
    }
    return summary;
  }

  TrialRunner& runner_;
  std::map<int, TrialState> trials_;
  // For a trial and its reference, the paired test and whether it has finished.
  std::map<std::pair<int, int>, std::pair<PairedTest, bool>> tests_;
  std::map<std::string, double> gain_of_change_;  // From the last round in which each change was tried.
  int best_ = kBaseline;
  int time_ = 0;
  bool out_of_time_ = false;
};

}  // namespace

SearchSummary Search(TrialRunner& runner) { return HillClimber(runner).Run(); }

}  // namespace stepscope::tune
