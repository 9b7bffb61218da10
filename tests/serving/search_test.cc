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

struct World {
  std::vector<std::vector<double>> effects;  // Of each knob's values. They multiply.
  double noise = 0.05, drift = 0.01;         // Of a launch, and of the machine from one launch to the next.
  double slope = 0;                          // A steady change for each launch.
  double launches = 1000;
  std::set<int> wrong, crashing_late;  // Knobs.
};

class Simulation : public Lab {
 public:
  Simulation(World world, unsigned seed) : world_(std::move(world)), random_(seed) {
    setups.emplace_back(world_.effects.size(), -1);
    for (std::vector<double>& values : world_.effects) std::ranges::shuffle(values, random_);
  }

  Outcome Launch(const Order& order) override {
    if (LaunchesLeft() < 1) throw OutOfTime();
    orders.push_back(order);
    level_ += world_.slope + world_.drift * normal_(random_);
    const double merit = Effect(order.setup) * std::exp(level_ + world_.noise * normal_(random_));
    const bool checked = order.check_from && merit >= *order.check_from;
    const auto uses = [&](const std::set<int>& knobs) {
      return std::ranges::any_of(knobs, [&](int knob) { return setups[order.setup][knob] >= 0; });
    };
    return {!(checked && uses(world_.wrong)) && !(order.purpose == Purpose::kConfirm && uses(world_.crashing_late)),
            merit, checked};
  }

  std::vector<Proposal> Propose(int setup) override {
    std::vector<Proposal> proposals;
    for (std::size_t knob = 0; knob < world_.effects.size(); ++knob) {
      for (int value = 0; value < std::ssize(world_.effects[knob]) && setups[setup][knob] < 0; ++value) {
        std::vector<int> next = setups[setup];
        next[knob] = value;
        if (std::ranges::count(setups, next) == 0) setups.push_back(next);
        proposals.push_back({static_cast<int>(std::ranges::find(setups, next) - setups.begin()),
                             std::to_string(knob) + "=" + std::to_string(value), std::to_string(knob)});
      }
    }
    return proposals;
  }

  double LaunchesLeft() const override { return world_.launches - static_cast<double>(orders.size()); }

  double Effect(int setup) const {
    double effect = 1;
    for (std::size_t knob = 0; knob < world_.effects.size(); ++knob)
      effect *= setups[setup][knob] < 0 ? 1 : world_.effects[knob][setups[setup][knob]];
    return effect;
  }
  bool HasIdleChange(int setup) const {
    for (std::size_t knob = 0; knob < world_.effects.size(); ++knob) {
      if (setups[setup][knob] >= 0 && world_.effects[knob][setups[setup][knob]] == 1) return true;
    }
    return false;
  }

  std::vector<std::vector<int>> setups;  // Each knob's value, or -1.
  std::vector<Order> orders;

 private:
  World world_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  double level_ = 0;
};

// Shares of the searches, and then means.
struct Figures {
  double improved = 0, found = 0, with_idle_change = 0, interval_missed = 0;
  double launches = 0, gain = 0;
};

Figures Simulate(const char* name, const World& world) {
  double best = 1, grid = 3;
  for (const std::vector<double>& values : world.effects) {
    best *= std::max(1.0, std::ranges::max(values));
    grid *= static_cast<double>(values.size() + 1);
  }
  Figures figures;
  std::vector<double> gains;
  for (unsigned seed = 0; seed < kSearches; ++seed) {
    Simulation lab(world, seed);
    const Conclusion result = Search(lab);
    const auto count = [](double& figure, double amount) { figure += amount / kSearches; };
    count(figures.launches, static_cast<double>(lab.orders.size()));
    if (result.verdict != Verdict::kImproved) continue;
    const double effect = lab.Effect(result.best);
    const Ratio ratio = result.ratio.value_or(Ratio{});
    count(figures.improved, 1);
    count(figures.found, effect == best ? 1 : 0);
    count(figures.with_idle_change, lab.HasIdleChange(result.best) ? 1 : 0);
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
  for (const auto& [name, world, grid] : {std::tuple("15% among 7 values", World{{{1.15, 1, 1, 1, 1, 1, 1}}}, 3 * 8),
                                          {"15% among 3 flags", World{{kIdle, {1.15, 1}, kIdle}}, 3 * 27}}) {
    const Figures figures = Simulate(name, world);
    EXPECT_GE(figures.found, 0.9);
    EXPECT_LT(figures.launches, grid);
    EXPECT_LE(figures.with_idle_change, 0.05);
    EXPECT_LE(figures.interval_missed, 0.05);
    EXPECT_NEAR(figures.gain, 0.15, 0.015);
  }
}

TEST(Search, BuildsOnWhatWins) { EXPECT_GE(Simulate("15% twice", {{{1.15, 1}, kIdle, {1.15, 1}}}).found, 0.75); }

TEST(Search, ConfirmsOnFreshLaunchesInTurns) {
  Simulation lab({{{1.5}}, 0.01, 0}, 1);
  EXPECT_EQ(Search(lab).verdict, Verdict::kImproved);
  std::string order;
  for (const Order& each : lab.orders) order += (each.purpose == Purpose::kConfirm ? "AB" : "ab")[each.setup];
  EXPECT_EQ(order, "abABBAAB");
}

TEST(Search, AHugeGainLeavesTimeForOtherChanges) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    Simulation lab({{{7, 7}, {1.6}}, 0.05, 0.01, 0, 9}, seed);
    const Conclusion result = Search(lab);
    EXPECT_EQ(result.verdict, Verdict::kImproved) << seed;
    EXPECT_EQ(result.pairs, 2) << seed;
    const auto tries_both = [&](const Order& order) { return lab.Effect(order.setup) == 7 * 1.6; };
    EXPECT_TRUE(std::ranges::any_of(lab.orders, tries_both)) << seed;
  }
}

TEST(Search, TheIntervalOfAHugeGainHoldsTheTruth) {
  const Figures figures = Simulate("threefold, with 15% noise", {{{3}}, 0.15});
  EXPECT_GE(figures.found, 0.99);
  EXPECT_LE(figures.interval_missed, 0.05);
}

TEST(Search, TakesTheNextBestWhereTheFastestIsWrongOrCrashesLater) {
  for (const bool late : {false, true}) {
    World world{{{3}, {1.5}}, 0.01, 0};
    (late ? world.crashing_late : world.wrong) = {0};
    Simulation lab(world, 1);
    const Conclusion result = Search(lab);
    EXPECT_EQ(result.verdict, Verdict::kImproved);
    EXPECT_EQ(lab.Effect(result.best), 1.5);
  }
}

TEST(Search, KeepsTimeToConfirmAndClaimsNothingWithoutIt) {
  for (int launches = 0; launches < 14; ++launches) {
    Simulation lab({{std::vector(20, 1.2)}, 0.01, 0, 0, static_cast<double>(launches)}, 1);
    EXPECT_EQ(Search(lab).verdict, launches < 8 ? Verdict::kInconclusive : Verdict::kImproved) << launches;
  }
}

TEST(Search, ABaselineOfNoMeritHasNoRatio) {
  class Hopeless : public Simulation {
    using Simulation::Simulation;
    Outcome Launch(const Order& order) override {
      Outcome outcome = Simulation::Launch(order);
      if (order.setup == kBaseline) outcome.merit = 0;
      return outcome;
    }
  } lab({{{1}}}, 1);
  const Conclusion result = Search(lab);
  EXPECT_EQ(result.verdict, Verdict::kImproved);
  EXPECT_FALSE(result.ratio.has_value());
  EXPECT_TRUE(result.seen_ratios.empty());
}

}  // namespace
}  // namespace stepscope::tune
