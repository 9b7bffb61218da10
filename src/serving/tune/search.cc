#include "serving/tune/search.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "base/core/statistics.h"

namespace stepscope::tune {
namespace {

// Scores are logarithms of ratios of merit.
constexpr double kLeastGain = 0.02;
// A score above both needs no second launch, and has likely moved the bottleneck.
constexpr double kLargeGain = 0.25, kLargeGainInDeviations = 4;
// With twice the merit, two pairs of launches confirm a gain, and the time saved goes to other changes.
constexpr double kHugeGain = std::numbers::ln2;
constexpr int kPairsForHugeGain = 2;
// The spread between launches, which counts as one launch's worth of evidence.
constexpr double kUsualDeviation = 0.05;
// The set-up to beat is launched again after so many others, and its level follows the nearest launches.
constexpr int kMostInARow = 4;
constexpr double kDriftLaunches = 6;
// Further launches to tell the two leaders apart, while they are within so many standard errors.
constexpr int kMostSecondLooks = 3;
constexpr double kCloseLeaders = 0.8;
constexpr int kMostPairs = 8;
// Stopping at the first look that shows a gain would make a plain interval too narrow. tests/serving/search_test.cc
// measures what this widening gives.
constexpr double kWideningForLooks = 1.2;
// Pairs end once the mean is below this share of its margin.
constexpr double kHopelessShare = 0.15;

double LogOf(double merit) { return std::log(std::max(merit, 1e-9)); }

// Launches of two set-ups in turns, as A B B A.
struct Duel {
  std::vector<double> own, rival;
  std::vector<double> own_scores, rival_scores;  // Of their launches in the search.
  bool over = false;

  int pairs() const { return static_cast<int>(std::min(own.size(), rival.size())); }

  // Of the logarithms of the pairs' ratios. A merit of 0 has none, so then it is of their differences.
  std::optional<Ratio> ratio() const {
    if (pairs() < 2 || Mean(rival) == 0) return std::nullopt;
    const bool has_zero = std::ranges::count(own, 0) + std::ranges::count(rival, 0) > 0;
    const std::vector<double> values = Differences(!has_zero);
    const double mean = Mean(values);
    const bool pools = pairs() < kFewestPairs && !has_zero && mean >= kHugeGain;
    const double margin = kWideningForLooks * (pools ? PooledMargin() : MarginOfMean(values));
    const auto back = [&](double value) { return has_zero ? std::max(0.0, 1 + value / Mean(rival)) : std::exp(value); };
    return Ratio{back(mean), back(mean - margin), back(mean + margin)};
  }

  bool won() const {
    const std::optional<Ratio> found = ratio();
    if (pairs() < kFewestPairs) return found && LogOf(found->estimate) >= kHugeGain && LogOf(found->low) > kLargeGain;
    if (found) return found->low > 1 && std::log(found->estimate) >= kLeastGain;
    return Mean(Differences(false)) > kWideningForLooks * MarginOfMean(Differences(false));
  }

  bool hopeless() const {
    const std::optional<Ratio> found = ratio();
    if (!found) return pairs() >= 2 && Mean(own) == 0;
    if (pairs() < kFewestPairs) return found->estimate < 1;
    return LogOf(found->estimate) < std::max(kLeastGain, kHopelessShare * std::log(found->high / found->estimate));
  }

 private:
  // Two pairs say little about how much launches differ, so the search's launches of both set-ups count for that too.
  double PooledMargin() const {
    double squares = 0, freedom = 0;
    for (auto [merits, scores] : {std::pair(own, own_scores), {rival, rival_scores}}) {
      for (const double merit : merits) scores.push_back(LogOf(merit));
      squares += SquaredDeviations(scores);
      freedom += static_cast<double>(scores.size() - 1);
    }
    return StudentT(0.95, freedom) * std::sqrt(2 * squares / freedom / pairs());
  }

  std::vector<double> Differences(bool of_logarithms) const {
    std::vector<double> values(pairs());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = of_logarithms ? std::log(own[i] / rival[i]) : own[i] - rival[i];
    return values;
  }
};

class Searcher {
 public:
  explicit Searcher(Lab& lab) : lab_(lab) {}

  Conclusion Run() {
    try {
      Launch(kBaseline, kBaseline, 0);
      // One that fails while it is confirmed makes way for the next best.
      do {
        Climb();
        if (best_ != kBaseline) Fight(best_, kBaseline, Purpose::kConfirm);
      } while (setups_[best_].failed);
    } catch (const OutOfTime&) {
      out_of_time_ = true;
    }
    return Conclude();
  }

 private:
  struct Sample {
    int time = 0;
    double score = 0;
  };
  struct Setup {
    int base = kBaseline;
    std::vector<Sample> samples;
    bool failed = false, checked = false;
  };

  void Launch(int setup, int base, std::optional<double> check_from) {
    const Outcome outcome = lab_.Launch({setup, base, Purpose::kSearch, check_from});
    Setup& state = setups_[setup];
    if (state.samples.empty()) state.base = base;
    state.failed |= !outcome.usable;
    state.checked |= outcome.checked;
    if (outcome.usable) state.samples.push_back({++time_, LogOf(outcome.merit)});
  }
  void LaunchAgain(int setup) { Launch(setup, setups_[setup].base, std::nullopt); }
  void Try(int setup, int base) {
    Launch(setup, base,
           setups_[setup].checked ? std::nullopt : std::optional(std::exp(Level(base, time_) + kLeastGain)));
  }

  double Level(int setup, int time) const {
    double sum = 0, weights = 0;
    for (const Sample& sample : setups_.at(setup).samples) {
      const double weight = std::exp(-std::abs(sample.time - time) / kDriftLaunches);
      sum += weight * sample.score;
      weights += weight;
    }
    return sum / weights;
  }

  double Score(int setup, int base) const {
    std::vector<double> scores;
    for (const Sample& sample : setups_.at(setup).samples) scores.push_back(sample.score - Level(base, sample.time));
    return Mean(scores);
  }

  // Of its launches that had any merit.
  std::vector<double> ScoresOf(int setup) const {
    std::vector<double> scores;
    for (const Sample& sample : setups_.at(setup).samples) {
      if (sample.score > LogOf(0)) scores.push_back(sample.score);
    }
    return scores;
  }

  // Of the difference of two launches of one set-up.
  double Deviation() const {
    double squares = kUsualDeviation * kUsualDeviation, freedom = 1;
    for (const auto& [number, setup] : setups_) {
      const std::vector<double> scores = ScoresOf(number);
      if (scores.size() < 2) continue;
      squares += SquaredDeviations(scores);
      freedom += static_cast<double>(scores.size() - 1);
    }
    return std::sqrt(2 * squares / freedom);
  }

  bool IsLarge(double score) const { return score > std::max(kLargeGain, kLargeGainInDeviations * Deviation()); }

  bool IsHugeGain(int setup) const {
    return setup != kBaseline && Level(kBaseline, time_) > LogOf(0) / 2 && Score(setup, kBaseline) >= kHugeGain;
  }

  // Whether so many launches leave the time to confirm the set-up that leads.
  bool Affords(double launches, int leader) {
    const double reserved = IsHugeGain(leader) ? 2 * kPairsForHugeGain + 1 : kLaunchesToConfirm;
    const bool affords = lab_.LaunchesLeft() >= launches + reserved;
    out_of_time_ |= !affords;
    return affords;
  }
  bool Affords(double launches) { return Affords(launches, best_); }

  void Climb() {
    std::set<int> passed;
    scores_of_changes_.clear();
    for (std::optional<int> next = kBaseline; next; next = Round(passed)) {
      best_ = *next;
      passed.insert(best_);
    }
  }

  // A change that has shown nothing gets another launch only once a large gain has changed what limits the server.
  bool IsWorthTrying(const Proposal& proposal) const {
    const auto first = scores_of_changes_.find(proposal.change);
    if (first == scores_of_changes_.end()) return true;
    const bool limit_moved = IsLarge(Score(best_, setups_.at(best_).base));
    return first->second > (limit_moved ? -2 * Deviation() : kLeastGain);
  }

  void Rank(std::vector<Proposal>& field) const {
    std::erase_if(field, [&](const Proposal& each) { return setups_.at(each.setup).failed; });
    std::ranges::stable_sort(field, std::greater(), [&](const Proposal& each) { return Score(each.setup, best_); });
  }

  // Each proposal once, while there is time, or until one gains so much that the others are better tried on top of it.
  std::vector<Proposal> Screen(const std::set<int>& passed) {
    std::vector<Proposal> field;
    int in_a_row = 0;
    const std::vector<Proposal> proposals = lab_.Propose(best_);
    for (const Proposal& proposal : proposals) {
      if (passed.contains(proposal.setup) || !IsWorthTrying(proposal)) continue;
      const double lead = field.empty() ? 0 : Score(field[0].setup, best_);
      if (IsLarge(lead) && proposal.knob != field[0].knob) break;
      if (!setups_.contains(proposal.setup)) {
        // After a huge gain, other flags come before other values of the same one.
        const auto others =
            IsLarge(lead) && IsHugeGain(field[0].setup)
                ? std::ranges::count_if(proposals, [&](const Proposal& each) { return each.knob != proposal.knob; })
                : 0;
        if ((best_ != kBaseline || lead > kLeastGain) &&
            !Affords(1 + static_cast<double>(others), lead > kLeastGain ? field[0].setup : best_))
          break;
        if (++in_a_row > kMostInARow) {
          LaunchAgain(best_);
          in_a_row = 1;
        }
        Try(proposal.setup, best_);
      }
      if (setups_[proposal.setup].failed) scores_of_changes_.emplace(proposal.change, -INFINITY);
      field.push_back(proposal);
      Rank(field);
    }
    if (in_a_row == 0 || field.empty() || IsLarge(Score(field[0].setup, best_))) return field;
    // One launch of it may have been a lucky one.
    if (setups_[best_].samples.size() < 2 && Score(field[0].setup, best_) > -2 * Deviation() && Affords(1))
      LaunchAgain(best_);
    Rank(field);
    return field;
  }

  void SeparateLeaders(std::vector<Proposal>& field) {
    for (int look = 0; look < kMostSecondLooks && field.size() > 1; ++look) {
      const int first = field[0].setup, second = field[1].setup;
      const auto n = static_cast<double>(setups_[first].samples.size()),
                 m = static_cast<double>(setups_[second].samples.size());
      const double error = Deviation() * std::sqrt((1 / n + 1 / m) / 2), lead = Score(first, best_);
      if (lead < 0 || IsLarge(lead) || lead - Score(second, best_) > kCloseLeaders * error ||
          lab_.LaunchesLeft() < 1 + kLaunchesToConfirm)
        break;
      Try(m < n ? second : first, best_);
      Rank(field);
    }
  }

  // The set-up that beats `best_`, if there is one.
  std::optional<int> Round(const std::set<int>& passed) {
    if (best_ != kBaseline && !Affords(1)) return std::nullopt;
    std::vector<Proposal> field = Screen(passed);
    SeparateLeaders(field);
    for (const Proposal& each : field) scores_of_changes_[each.change] = Score(each.setup, best_);
    for (; !field.empty() && Score(field[0].setup, best_) > kLeastGain; Rank(field)) {
      const int leader = field[0].setup;
      if (!setups_[leader].checked) Launch(leader, best_, 0);
      if (setups_[leader].failed || Score(leader, best_) <= kLeastGain) continue;
      // The confirmation judges the first change. It could not tell whether a later one adds anything.
      if (best_ == kBaseline || IsLarge(Score(leader, best_))) return leader;
      if (Score(leader, best_) < Deviation() / 2 || !Affords(2 * kFewestPairs)) break;
      if (Fight(leader, best_, Purpose::kCompare).won() && !setups_[leader].failed) return leader;
      if (!setups_[leader].failed) break;
    }
    return std::nullopt;
  }

  const Duel& Fight(int setup, int rival, Purpose purpose) {
    Duel& duel = duels_[{setup, rival}];
    duel.own_scores = ScoresOf(setup);
    duel.rival_scores = ScoresOf(rival);
    while (!duel.over && (purpose == Purpose::kConfirm || Affords(2))) {
      const bool own_first = duel.pairs() % 2 == 1;
      for (const bool own : {own_first, !own_first}) {
        const Outcome outcome = lab_.Launch({own ? setup : rival, own ? rival : setup, purpose});
        if (!outcome.usable) {
          setups_[own ? setup : rival].failed = true;
          return duel;
        }
        (own ? duel.own : duel.rival).push_back(outcome.merit);
      }
      // A resumed search uses all the evidence that it has.
      const bool has_more = duel.pairs() < kFewestPairs && lab_.HasMade({setup, rival, purpose});
      duel.over = (duel.won() && !has_more) || duel.hopeless() || duel.pairs() == kMostPairs;
    }
    return duel;
  }

  Conclusion Conclude() {
    Conclusion result{.best = setups_[best_].failed ? kBaseline : best_, .out_of_time = out_of_time_};
    const Duel& duel = duels_[{result.best, kBaseline}];
    result.ratio = duel.ratio();
    result.pairs = duel.pairs();
    const bool settled = !out_of_time_ && (result.best == kBaseline || duel.hopeless());
    result.verdict = duel.won() ? Verdict::kImproved : settled ? Verdict::kNoGain : Verdict::kInconclusive;
    for (const auto& [number, setup] : setups_) {
      if (number != kBaseline && !setup.samples.empty() && Level(setup.base, time_) > LogOf(0) / 2)
        result.seen_ratios[number] = std::exp(Score(number, setup.base));
    }
    return result;
  }

  Lab& lab_;
  std::map<int, Setup> setups_;
  std::map<std::pair<int, int>, Duel> duels_;
  std::map<std::string, double> scores_of_changes_;  // By change.
  int best_ = kBaseline;
  int time_ = 0;
  bool out_of_time_ = false;
};

}  // namespace

Conclusion Search(Lab& lab) { return Searcher(lab).Run(); }

}  // namespace stepscope::tune
