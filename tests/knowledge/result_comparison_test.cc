#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/comparison.h"
#include "diagnosis/results/files.h"
#include "diagnosis/results/reader.h"
#include "tests/support/paths.h"

namespace stepscope::results {
namespace {

using Rows = std::vector<Json>;
using testing::HasSubstr;

// A result whose decode steps take `step_ms`. A null in `changes` removes that field.
Json Row(double step_ms, const Json& changes = Json::object()) {
  Json row = {{"model", "m"},
              {"max_concurrency", 8},
              {"completed", 100},
              {"total_input_tokens", 5000},
              {"total_output_tokens", 1000},
              {"output_throughput", 8000 / step_ms},
              {"median_ttft_ms", 40},
              {"median_tpot_ms", step_ms}};
  row.merge_patch(changes);
  return row;
}

Source SourceOf(const Rows& rows) {
  Source source{"file"};
  for (const Json& row : rows) {
    for (results::Run& run : ReadRuns(row)) {
      run.file = source.path;
      run.line = std::ssize(source.runs) + 1;
      source.runs.push_back(std::move(run));
    }
  }
  return source;
}

Comparison CompareRows(const Rows& before, const Rows& after) {
  return Compare({{{SourceOf(before)}, {SourceOf(after)}}}, 0.05);
}

std::string GateOnRows(const Rows& before, const Rows& after) { return CompareRows(before, after).gate->message; }

testing::Matcher<std::string> Says(const std::string& state, const std::string& reason = "") {
  return testing::AllOf(testing::StartsWith(state), HasSubstr(reason));
}

const MetricChange& ChangeOf(const Comparison& comparison, std::string_view name, std::size_t load = 0) {
  for (const MetricChange& row : comparison.loads.at(load).metrics) {
    if (row.metric->name == name) return row;
  }
  throw std::out_of_range(std::string(name));
}

Comparison CompareStored(const std::string& before, const std::string& after) {
  const auto read = [](const std::string& name) {
    return Source{name, ReadResults(test::SourcePath("tests/data/results/" + name))};
  };
  return Compare({{{read(before)}, {read(after)}}}, 0.05);
}

TEST(StudentT, EqualsTheTables) {
  EXPECT_NEAR(StudentT(0.95, 1), 12.706, 0.001);
  EXPECT_NEAR(StudentT(0.95, 10), 2.228, 0.001);
  EXPECT_NEAR(StudentT(0.99, 2), 9.925, 0.001);
  EXPECT_NEAR(*MarginOfDifference({98, 100, 102}, {88, 90, 92}), 2.776 * std::sqrt(8.0 / 3), 0.001);
}

TEST(ResultComparison, GivesTheChangesInStoredFiles) {
  EXPECT_NEAR(*ChangeOf(CompareStored("seconds_before.json", "seconds_after.json"), "median_ttft_ms").change, 1.25,
              1e-9);
  const Comparison aiperf = CompareStored("aiperf_before.json", "aiperf_after.json");
  EXPECT_NEAR(*ChangeOf(aiperf, "output_throughput").change, -0.2, 1e-9);
  EXPECT_NEAR(*ChangeOf(aiperf, "median_ttft_ms").change, 0.25, 1e-9);
  const Comparison folders = CompareStored("before", "after");
  for (const std::size_t load : {0, 1}) {
    EXPECT_NEAR(*ChangeOf(folders, "output_throughput", load).change, -0.231, 0.001);
    EXPECT_NEAR(*ChangeOf(folders, "median_tpot_ms", load).change, 0.3, 1e-9);
  }
}

TEST(ResultGate, FailsOnLostRequestsHoweverTheClientShowsThem) {
  const Json asked = {{"num_prompts", 100}};
  const Json fewer = {{"completed", 98}, {"total_input_tokens", 4900}, {"total_output_tokens", 980}};
  const auto lossy = [&](const Json& evidence) {
    Json row = Row(5, fewer);
    row.update(evidence);
    return GateOnRows({Row(5, asked)}, {row});
  };
  const auto lost = Says("Failed", "2 of 100 requests failed");
  EXPECT_THAT(lossy({{"failed", 2}}), lost);
  EXPECT_THAT(lossy(asked), lost);
  EXPECT_THAT(lossy({{"num_prompts", 100}, {"failed", 0}}), lost);
  EXPECT_THAT(lossy({{"errors", {"", "reset", "", "timeout"}}}), lost);
  EXPECT_THAT(lossy({{"errors", std::vector<std::string>(100)}}), lost);
  EXPECT_THAT(lossy(Json::object()), Says("Not judged", "Only 98 requests completed"));
  EXPECT_THAT(lossy({{"num_prompts", 98}}), Says("Passed"));
}

TEST(ResultComparison, ListsTheServerSettingsThatChanged) {
  const auto served = [](int size) { return Row(5, {{"server_info", {{"page_size", size}, {"port", size}}}}); };
  const Comparison comparison = CompareRows({served(1)}, {served(64)});
  EXPECT_THAT(comparison.settings.value(), testing::ElementsAre(testing::FieldsAre("page_size", "1", "64")));
  EXPECT_FALSE(CompareRows({served(1)}, {Row(5)}).settings.has_value());
}

TEST(ResultGate, ToleratesOnlyAFewFailuresThatWereThereBefore) {
  EXPECT_THAT(GateOnRows({Row(5, {{"failed", 1}})}, {Row(5, {{"failed", 1}})}), Says("Passed", "1 of 101"));
  EXPECT_THAT(GateOnRows({Row(5, {{"failed", 50}})}, {Row(5, {{"failed", 50}})}), Says("Failed"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5), Row(5, {{"max_concurrency", 64}, {"failed", 1}})}), Says("Failed"));
}

TEST(ResultGate, DoesNotPassOnALoadThatFailedHungOrIsMissing) {
  const Json wide = {{"max_concurrency", 64}};
  const Json dead = {{"max_concurrency", 64}, {"completed", 0}, {"duration", 2}, {"total_input_tokens", 0}};
  const Rows sweep = {Row(5), Row(9, wide)};
  EXPECT_THAT(GateOnRows(sweep, sweep), Says("Passed"));
  EXPECT_THAT(GateOnRows(sweep, {Row(5), Row(9, dead)}), Says("Failed", "All requests failed at concurrency 64"));
  EXPECT_THAT(GateOnRows({Row(5), Row(9, dead)}, sweep), Says("Not judged", "All requests failed"));
  EXPECT_THAT(GateOnRows(sweep, {Row(5)}), Says("Not judged", "Only the runs before have concurrency 64"));
  EXPECT_THAT(GateOnRows({Row(5)}, sweep), Says("Passed", "Only the runs after have concurrency 64"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5), Row(5, {{"interrupted", true}})}), Says("Failed", "interrupted"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5, {{"profiled", true}})}), Says("Not judged"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5, {{"total_output_tokens", 100}})}), Says("Not judged", "no load in common"));
}

TEST(ResultGate, NeedsEachKeyMetricOnBothSides) {
  for (const char* field : {"output_throughput", "median_ttft_ms", "median_tpot_ms"}) {
    EXPECT_THAT(GateOnRows({Row(5)}, {Row(5, {{field, nullptr}})}), Says("Not judged", "only the runs before"));
    EXPECT_THAT(GateOnRows({Row(5, {{field, nullptr}})}, {Row(5)}), Says("Not judged", "only the runs after"));
  }
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5, {{"median_ttft_ms", 0}})}), Says("Not judged", "TTFT"));
  EXPECT_THAT(GateOnRows({Row(5, {{"median_e2el_ms", 90}})}, {Row(5)}), Says("Passed", "end-to-end latency was not"));
  const auto with_slo = [](int limit) {
    return Row(5, {{"request_goodput", 1}, {"goodput_slos_ms", {{"ttft", limit}}}});
  };
  EXPECT_THAT(GateOnRows({with_slo(50)}, {with_slo(500)}), Says("Not judged", "the SLOs differ"));
}

Rows RowsWith(const char* field, std::initializer_list<double> values) {
  Rows rows;
  for (const double value : values) rows.push_back(Row(5, {{field, value}, {"invocation", "a"}}));
  return rows;
}

TEST(ResultGate, NoiseDoesNotPassALatencyThatIsFarWorseInEveryRun) {
  const Rows before = RowsWith("median_ttft_ms", {100, 110});
  EXPECT_THAT(GateOnRows(before, RowsWith("median_ttft_ms", {400, 600})), Says("Not judged", "Median TTFT"));
  EXPECT_THAT(GateOnRows(before, RowsWith("median_ttft_ms", {105, 300})), Says("Passed"));
}

TEST(ResultGate, RarelyFailsOnTheTailsOfAnUnchangedServer) {
  std::mt19937 random(1);
  std::normal_distribution<double> tail(100, 15);
  const auto sweep = [&] {
    Rows rows;
    for (int run = 0; run < 12; ++run) {
      Json& row = rows.emplace_back(Row(5, {{"max_concurrency", 1 + run % 4}, {"invocation", "a"}}));
      for (const char* field : {"p99_ttft_ms", "p99_tpot_ms", "p99_itl_ms", "p99_e2el_ms"}) row[field] = tail(random);
    }
    return rows;
  };
  int failed = 0;
  for (int trial = 0; trial < 50; ++trial)
    failed += CompareRows(sweep(), sweep()).gate->state == GateState::kPassed ? 0 : 1;
  EXPECT_LE(failed, 4);
  EXPECT_THAT(GateOnRows(RowsWith("p99_ttft_ms", {95, 100, 105}), RowsWith("p99_ttft_ms", {140, 150, 160})),
              Says("Failed", "P99 TTFT"));
}

TEST(ResultGate, IgnoresFiguresThatTheClientCouldNotMeasure) {
  const auto gaps = [](double ms) { return RowsWith("median_itl_ms", {ms}); };
  EXPECT_THAT(GateOnRows(gaps(0.02), gaps(0.03)), Says("Passed", "the chunks arrived together"));
  EXPECT_THAT(GateOnRows(gaps(0.02), gaps(5)), Says("Failed", "Median ITL"));
  const Json mostly_empty = Row(5, {{"median_ttft_ms", 0}, {"mean_ttft_ms", 12}});
  EXPECT_THAT(GateOnRows({Row(5, {{"mean_ttft_ms", 40}})}, {mostly_empty}), Says("Not judged", "TTFT"));
  EXPECT_THAT(GateOnRows({mostly_empty}, {mostly_empty}), Says("Passed", "TTFT was not compared"));
}

TEST(ResultGate, ComparesEachTagWithItselfAndNamesAChangeOfModel) {
  const Json a = {{"tag", "a"}}, b = {{"tag", "b"}};
  EXPECT_THAT(GateOnRows({Row(5, a), Row(7, b)}, {Row(9, a), Row(7, b)}), Says("Failed", "(tag a)"));
  EXPECT_THAT(GateOnRows({Row(5, a), Row(7, b)}, {Row(7, b), Row(5, a)}), Says("Passed"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(2, {{"model", "small"}})}), Says("Passed", "m before, and small after"));
}

TEST(ResultComparison, DifferentCacheHitsAreInconclusive) {
  const auto runs = [](double step, const Json& cache) { return Rows{Row(step, cache), Row(step * 1.01, cache)}; };
  for (const Json& cold : {Json{{"cached_share", 0}}, Json::object()}) {
    for (const Json& warm : {Json{{"cached_share", 0.98}}, Json{{"cache_report", {{"cache_hit_rate_pct", 60}}}}}) {
      const Comparison comparison = CompareRows(runs(5, cold), runs(2, warm));
      for (const MetricChange& row : comparison.loads.at(0).metrics) EXPECT_EQ(row.verdict, Verdict::kInconclusive);
      EXPECT_THAT(comparison.gate->message, Says("Not judged", "prefix cache"));
    }
  }
  const Comparison alike = CompareRows(runs(5, {{"cached_share", 0.5}}), runs(2, {{"cached_share", 0.51}}));
  EXPECT_EQ(ChangeOf(alike, "median_tpot_ms").verdict, Verdict::kFaster);
}

TEST(ResultRepeats, AreOfTheNewestConfiguration) {
  const auto info = [](int tp, int port) { return Json{{"server_info", {{"tp_size", tp}, {"port", port}}}}; };
  const auto pooled = [](const Json& old, const Json& now) {
    return CompareRows({Row(5)}, {Row(5, old), Row(5, old), Row(5, now)}).sides[1].runs;
  };
  EXPECT_EQ(pooled(info(1, 1), info(1, 2)), 3);
  EXPECT_EQ(pooled(info(1, 1), info(2, 1)), 1);
  EXPECT_EQ(pooled({{"tag", "old"}}, {{"tag", "new"}}), 1);
  EXPECT_EQ(pooled({{"model", "other"}}, Json::object()), 1);
  EXPECT_EQ(pooled({{"invocation", "a"}}, {{"invocation", "b"}}), 3);

  // The old server's other load must not stand in for the new server's.
  const Json old = {{"tag", "old"}}, old_wide = {{"tag", "old"}, {"max_concurrency", 64}};
  const Rows sweep = {Row(5, old), Row(9, old_wide)};
  EXPECT_THAT(GateOnRows(sweep, {sweep[0], sweep[1], Row(5)}), Says("Not judged", "concurrency 64"));
  // A server may be launched anew for each load.
  const Rows relaunched = {Row(5, info(1, 1)), Row(9, {{"max_concurrency", 64}, {"server_info", {{"tp_size", 2}}}})};
  EXPECT_EQ(CompareRows(relaunched, relaunched).loads.size(), 2);
}

TEST(ResultRepeats, EndWhereTheFiguresClearlyChange) {
  const auto file = [](std::initializer_list<double> steps) {
    Rows rows;
    for (const double step : steps) rows.push_back(Row(step));
    return rows;
  };
  const Rows before = file({5, 5.1, 4.9});
  for (const Rows& after :
       {file({5, 8}), file({5, 5.1, 4.9, 8}), file({5, 5.1, 8, 8.1, 7.9}), file({11, 11, 11, 5, 5, 5, 8, 8.1, 7.9})}) {
    const Comparison comparison = CompareRows(before, after);
    EXPECT_NEAR(Mean(ChangeOf(comparison, "median_tpot_ms").values[1]), 8, 1e-9);
    EXPECT_EQ(comparison.gate->state, GateState::kFailed);
  }
  EXPECT_EQ(CompareRows(file({5}), file({5, 5.75})).gate->state, GateState::kFailed);
  EXPECT_EQ(CompareRows(before, file({5, 5.1})).sides[1].runs, 2);
  EXPECT_EQ(CompareRows(before, file({4.5, 5.5, 5})).sides[1].runs, 3);
  // These cannot be told from repeats, but they are too far apart to pass.
  EXPECT_THAT(GateOnRows(before, file({8, 5, 8})), Says("Not judged", "Record more runs"));
  const Json one = {{"invocation", "a"}};
  EXPECT_EQ(CompareRows(before, {Row(5, one), Row(8, one)}).sides[1].runs, 2);
  EXPECT_EQ(CompareRows(before, {Row(5, {{"repeat", 0}}), Row(8, {{"repeat", 1}})}).sides[1].runs, 2);
}

TEST(ResultRepeats, ReplaceAFailedRunOnlyIfAnotherInvocationRanItAgain) {
  const Json hung = Row(20, {{"interrupted", true}, {"invocation", "a"}});
  EXPECT_THAT(GateOnRows({Row(5)}, {hung, Row(5, {{"invocation", "b"}})}), Says("Passed"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(5, {{"invocation", "b"}}), hung}), Says("Failed"));
  EXPECT_THAT(GateOnRows({Row(5)}, {Row(9, {{"failed", 40}}), Row(5), Row(5)}), Says("Failed", "requests failed"));
}

TEST(ResultComparison, PairsDeploymentsAndModelsWithThemselves) {
  const auto deployment = [](const char* gpu, double throughput) {
    return Json{{"hw", gpu}, {"conc", 4}, {"isl", 1024}, {"osl", 1024}, {"output_tput_per_gpu", throughput}};
  };
  const Rows before = {deployment("h200", 100), deployment("b200", 300)};
  EXPECT_THAT(GateOnRows(before, {before[1], before[0]}), Says("Passed"));
  EXPECT_THAT(GateOnRows(before, {deployment("h200", 80), before[1]}), Says("Failed", "20.0% worse"));
  EXPECT_THAT(GateOnRows(before, {before[1]}), Says("Not judged", "hw h200"));
  EXPECT_NEAR(*CompareRows({before[0]}, {before[1]}).loads.at(0).metrics.at(0).change, 2, 1e-9);
  const Json small = {{"model", "small"}};
  EXPECT_THAT(GateOnRows({Row(2, small), Row(5)}, {Row(3, small), Row(5)}), Says("Failed", "model small"));
}

// Whatever the fields hold, nothing throws, and a gate that passes has compared something and lost no run.
TEST(ResultComparison, HoldsOnDamagedFields) {
  const Json values =
      Json::parse(R"([null, 0, -1, 0.5, 3, 1e14, 1e300, "inf", "7", "", true, [], [1, "x"], {}, {"avg": 2}])");
  const char* fields[] = {"completed",
                          "failed",
                          "num_prompts",
                          "errors",
                          "max_concurrency",
                          "request_rate",
                          "tag",
                          "invocation",
                          "server_info",
                          "cached_share",
                          "interrupted",
                          "profiled",
                          "runs",
                          "conc",
                          "metrics",
                          "median_ttft",
                          "median_tpot_ms",
                          "output_throughput",
                          "request_count",
                          "seed",
                          "total_input_tokens",
                          "goodput_slos_ms",
                          "last_ttft",
                          "model"};
  std::mt19937 random(1);
  int passed = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::array<Rows, 2> sides;
    for (Rows& rows : sides) {
      rows.assign(1 + random() % 3, Row(5));
      for (int change = 0; change < 3; ++change)
        rows[random() % rows.size()][fields[random() % std::size(fields)]] = values[random() % values.size()];
    }
    const Comparison comparison = CompareRows(sides[0], sides[1]);
    if (comparison.gate->state != GateState::kPassed) continue;
    ++passed;
    EXPECT_FALSE(comparison.loads.at(0).metrics.empty()) << Json(sides);
    for (const results::Run& newest : ReadRuns(sides[1].back()))
      EXPECT_TRUE(newest.profiled || !(newest.interrupted || newest.all_failed())) << Json(sides);
  }
  EXPECT_GT(passed, 30);
}

}  // namespace
}  // namespace stepscope::results
