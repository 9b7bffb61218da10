// Whole searches against a simulated server, whose launches differ by noise and drift. docs/reference/tune.md has the
// figures.
#include "serving/tune/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <set>

#include "base/core/statistics.h"

namespace stepscope::tune {
namespace {

constexpr int kSearches = 2000;

struct Scenario {
  std::vector<std::vector<double>> effects;  // The factor by which each value of each flag changes the score.
  double noise = 0.05, drift = 0.01;         // Standard deviations of a launch, and of the drift per launch.
  double slope = 0;                          // A steady change for each launch.
  double launches = 1000;
  std::set<int> wrong, crashing_late;  // These flags lose accuracy, or crash in the confirmation.
};

class Simulation : public TrialRunner {
 public:
  Simulation(Scenario scenario, unsigned seed) : scenario_(std::move(scenario)), random_(seed) {
    trials.emplace_back(scenario_.effects.size(), -1);
    for (std::vector<double>& values : scenario_.effects) std::ranges::shuffle(values, random_);
  }

  LaunchOutcome Run(const LaunchRequest& request) override {
    if (LaunchesLeft() < 1) throw OutOfTime();
    requests.push_back(request);
    level_ += scenario_.slope + scenario_.drift * normal_(random_);
    const double score = Effect(request.trial) * std::exp(level_ + scenario_.noise * normal_(random_));
    const bool checked = request.check_from && score >= *request.check_from;
    const auto uses = [&](const std::set<int>& flags) {
      return std::ranges::any_of(flags, [&](int flag) { return trials[request.trial][flag] >= 0; });
    };
    return {
        !(checked && uses(scenario_.wrong)) && !(request.purpose == Purpose::kConfirm && uses(scenario_.crashing_late)),
        score, checked};
  }

  std::vector<Proposal> Propose(int trial) override {
    std::vector<Proposal> proposals;
    for (std::size_t flag = 0; flag < scenario_.effects.size(); ++flag) {
      for (int value = 0; value < std::ssize(scenario_.effects[flag]) && trials[trial][flag] < 0; ++value) {
        std::vector<int> next = trials[trial];
        next[flag] = value;
        if (std::ranges::count(trials, next) == 0) trials.push_back(next);
        proposals.push_back({static_cast<int>(std::ranges::find(trials, next) - trials.begin()),
                             std::to_string(flag) + "=" + std::to_string(value), std::to_string(flag)});
      }
    }
    return proposals;
  }

  double LaunchesLeft() const override { return scenario_.launches - static_cast<double>(requests.size()); }

  double Effect(int trial) const {
    double effect = 1;
    for (std::size_t flag = 0; flag < scenario_.effects.size(); ++flag)
      effect *= trials[trial][flag] < 0 ? 1 : scenario_.effects[flag][trials[trial][flag]];
    return effect;
  }
  bool HasIdleChange(int trial) const {
    for (std::size_t flag = 0; flag < scenario_.effects.size(); ++flag) {
      if (trials[trial][flag] >= 0 && scenario_.effects[flag][trials[trial][flag]] == 1) return true;
    }
    return false;
  }

  std::vector<std::vector<int>> trials;  // Each flag's value, or -1.
  std::vector<LaunchRequest> requests;

 private:
  Scenario scenario_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  double level_ = 0;
};

// The first four are shares of the searches, and the others are means.
struct Figures {
  double improved = 0, found = 0, with_idle_change = 0, interval_missed = 0;
  double launches = 0, gain = 0;
};

Figures Simulate(const char* name, const Scenario& scenario) {
  double best = 1, grid = 3;
  for (const std::vector<double>& values : scenario.effects) {
    best *= std::max(1.0, std::ranges::max(values));
    grid *= static_cast<double>(values.size() + 1);
  }
  Figures figures;
  std::vector<double> gains;
  for (unsigned seed = 0; seed < kSearches; ++seed) {
    Simulation runner(scenario, seed);
    const SearchSummary result = Search(runner);
    const auto count = [](double& figure, double amount) { figure += amount / kSearches; };
    count(figures.launches, static_cast<double>(runner.requests.size()));
    if (result.verdict != SearchVerdict::kImproved) continue;
    const double effect = runner.Effect(result.best);
    const Ratio ratio = result.ratio.value_or(Ratio{});
    count(figures.improved, 1);
    count(figures.found, effect == best ? 1 : 0);
    count(figures.with_idle_change, runner.HasIdleChange(result.best) ? 1 : 0);
    count(figures.interval_missed, effect < ratio.low || effect > ratio.high ? 1 : 0);
    gains.push_back(ratio.estimate - 1);
  }
  figures.gain = gains.empty() ? 0 : Mean(gains);
  std::cout << name << ": improved " << figures.improved << ", best found " << figures.found << ", with an idle change "
            << figures.with_idle_change << ", interval missed " << figures.interval_missed << ", gain " << figures.gain
            << ", launches " << figures.launches << " of a grid's " << grid << '\n';
  return figures;
}

const std::vector<double> kIdle = {1, 1};

TEST(Search, FlagsThatDoNothingSeldomWin) {
  EXPECT_LE(Simulate("7 idle values", {{std::vector(7, 1.0)}}).improved, 0.05);
  EXPECT_LE(Simulate("3 idle flags", {{kIdle, kIdle, kIdle}}).improved, 0.05);
  EXPECT_LE(Simulate("20% noise", {{kIdle, kIdle, kIdle}, 0.2, 0.05}).improved, 0.05);
  EXPECT_LE(Simulate("2% faster each launch", {{kIdle, kIdle, kIdle}, 0.05, 0.01, 0.02}).improved, 0.05);
  EXPECT_LE(Simulate("2% slower each launch", {{kIdle, kIdle, kIdle}, 0.05, 0.01, -0.02}).improved, 0.05);
}

TEST(Search, FindsAPlantedGainInFewerLaunchesThanAGrid) {
  for (const auto& [name, scenario, grid] :
       {std::tuple("15% among 7 values", Scenario{{{1.15, 1, 1, 1, 1, 1, 1}}}, 3 * 8),
        {"15% among 3 flags", Scenario{{kIdle, {1.15, 1}, kIdle}}, 3 * 27}}) {
    const Figures figures = Simulate(name, scenario);
    EXPECT_GE(figures.found, 0.9);
    EXPECT_LT(figures.launches, grid);
    EXPECT_LE(figures.with_idle_change, 0.05);
    EXPECT_LE(figures.interval_missed, 0.05);
    EXPECT_NEAR(figures.gain, 0.15, 0.015);
  }
}

TEST(Search, BuildsOnWhatWins) { EXPECT_GE(Simulate("15% twice", {{{1.15, 1}, kIdle, {1.15, 1}}}).found, 0.75); }

TEST(Search, ConfirmsOnFreshLaunchesInAlternatingOrder) {
  Simulation runner({{{1.5}}, 0.01, 0}, 1);
  EXPECT_EQ(Search(runner).verdict, SearchVerdict::kImproved);
  std::string order;
  for (const LaunchRequest& each : runner.requests)
    order += (each.purpose == Purpose::kConfirm ? "AB" : "ab")[each.trial];
  EXPECT_EQ(order, "abABBAAB");
}

TEST(Search, AHugeGainLeavesTimeForOtherChanges) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    Simulation runner({{{7, 7}, {1.6}}, 0.05, 0.01, 0, 9}, seed);
    const SearchSummary result = Search(runner);
    EXPECT_EQ(result.verdict, SearchVerdict::kImproved) << seed;
    EXPECT_EQ(result.pairs, 2) << seed;
    const auto tries_both = [&](const LaunchRequest& request) { return runner.Effect(request.trial) == 7 * 1.6; };
    EXPECT_TRUE(std::ranges::any_of(runner.requests, tries_both)) << seed;
  }
}

TEST(Search, TheIntervalOfAHugeGainHoldsTheTruth) {
  const Figures figures = Simulate("threefold, with 15% noise", {{{3}}, 0.15});
  EXPECT_GE(figures.found, 0.99);
  EXPECT_LE(figures.interval_missed, 0.05);
}

TEST(Search, TakesTheNextBestWhereTheFastestIsWrongOrCrashesLater) {
  for (const bool late : {false, true}) {
    Scenario scenario{{{3}, {1.5}}, 0.01, 0};
    (late ? scenario.crashing_late : scenario.wrong) = {0};
    Simulation runner(scenario, 1);
    const SearchSummary result = Search(runner);
    EXPECT_EQ(result.verdict, SearchVerdict::kImproved);
    EXPECT_EQ(runner.Effect(result.best), 1.5);
  }
}

TEST(Search, KeepsTimeToConfirmAndClaimsNothingWithoutIt) {
  for (int launches = 0; launches < 14; ++launches) {
    Simulation runner({{std::vector(20, 1.2)}, 0.01, 0, 0, static_cast<double>(launches)}, 1);
    EXPECT_EQ(Search(runner).verdict, launches < 8 ? SearchVerdict::kInconclusive : SearchVerdict::kImproved)
        << launches;
  }
}

TEST(Search, ABaselineOfScoreZeroHasNoRatio) {
  class ZeroBaseline : public Simulation {
    using Simulation::Simulation;
    LaunchOutcome Run(const LaunchRequest& request) override {
      LaunchOutcome outcome = Simulation::Run(request);
      if (request.trial == kBaseline) outcome.score = 0;
      return outcome;
    }
  } runner({{{1}}}, 1);
  const SearchSummary result = Search(runner);
  EXPECT_EQ(result.verdict, SearchVerdict::kImproved);
  EXPECT_FALSE(result.ratio.has_value());
  EXPECT_TRUE(result.search_ratios.empty());
}

}  // namespace
}  // namespace stepscope::tune
