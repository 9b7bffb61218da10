#include "diagnosis/results/gate.h"

#include <gmock/gmock.h>

#include "diagnosis/results/comparison.h"

namespace stepscope::results {
namespace {

TEST(EvaluateGate, StartsEachReasonAsASentence) {
  using ::testing::StartsWith;
  const auto message = [](double loss, double noise) {
    return EvaluateGate({.checks = {{"decode steps are slower", loss, noise}}}, 0.03).message;
  };
  EXPECT_THAT(message(0.08, 0.01), StartsWith("Failed: Decode steps"));
  EXPECT_THAT(message(0.5, 0.6), StartsWith("Not judged: Decode steps"));
  EXPECT_THAT(message(0.08, 0.1), StartsWith("Passed: Decode steps"));
  EXPECT_THAT(message(0.01, 0.01), StartsWith("Passed: Nothing"));
}

TEST(Compare, NoIntervalFallsByMoreThanEverything) {
  const auto side = [](double first_ms, double second_ms) {
    Source source{"results.jsonl"};
    for (const double ms : {first_ms, second_ms})
      source.runs.push_back({.completed = 10, .ttft = {.mean = ms}, .invocation = "one"});
    return std::vector{source};
  };
  const MetricChange row = Compare({side(100, 300), side(40, 50)}, std::nullopt).loads.at(0).metrics.at(0);
  ASSERT_TRUE(row.interval.has_value());
  EXPECT_EQ(row.interval.value_or(Interval()).low, -1);
  EXPECT_GT(row.interval.value_or(Interval()).high, 0);
  EXPECT_EQ(row.verdict, Verdict::kWithinNoise);
}

}  // namespace
}  // namespace stepscope::results
