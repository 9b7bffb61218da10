// Renders fixed searches, so that any change in a figure or a sentence shows in tests/serving/expected.
#include <gmock/gmock.h>

#include "app/api/tune.h"
#include "serving/tune/advice.h"
#include "serving/tune/plan.h"
#include "serving/tune/suggestions.h"
#include "tests/support/expected.h"

namespace stepscope::tune {
namespace {

TuneOptions ExampleOptions() {
  TuneOptions options{
      .command = server::ShellWords("vllm serve m --max-num-seqs 2 --enforce-eager --api-key sk-very-secret"),
      .objective = "goodput",
      .budget = 3600 * kSecond};
  options.bench.summary_options.limits_ms = {{requests::Latency::kTtft, 500}, {requests::Latency::kTpot, 50}};
  return options;
}

Plan ExamplePlan() {
  Progress progress;
  return api::PlanTune(ExampleOptions(), progress);
}

// The figures are multiples of `goodput`, which is in requests per second.
Measurement MeasurementOf(double goodput) {
  Measurement run({{"max_concurrency", 16},
                   {"completed", 96},
                   {"failed", 0},
                   {"request_goodput", goodput},
                   {"request_throughput", goodput * 1.25},
                   {"output_throughput", goodput * 160},
                   {"slo_attainment", 0.8},
                   {"median_ttft_ms", 1200 / goodput},
                   {"p90_ttft_ms", 1800 / goodput},
                   {"p99_ttft_ms", 2400 / goodput},
                   {"median_tpot_ms", 20 + goodput},
                   {"p99_tpot_ms", 30 + goodput},
                   {"max_gap_ms", 10 * goodput},
                   {"goodput_slos_ms", {{"ttft", 500}, {"tpot", 50}}}});
  run.value = run.score = goodput;
  return run;
}

class FixedSearch {
 public:
  FixedSearch() : result{.plan = ExamplePlan(), .folder = "search", .duration = 720 * kSecond} {
    result.trials = {{result.plan.command}};
    AddLaunch(kBaseline, 4).answers = "1111111110";
  }

  int AddTrial(const Candidate& candidate) {
    result.trials.push_back(BuildOn(result.trials[kBaseline], candidate, {*result.plan.engine, result.plan.command}));
    return static_cast<int>(result.trials.size()) - 1;
  }

  Launch& AddLaunch(int trial, double goodput) {
    return result.trials[trial].launches.emplace_back(Launch{.number = ++result.launches,
                                                             .command = result.trials[trial].command,
                                                             .seconds = 80,
                                                             .gpus = 1,
                                                             .runs = {MeasurementOf(goodput)}});
  }

  void AddConfirmingPair(int trial, double before, double after) {
    for (const auto& [own, other, goodput] : {std::tuple(kBaseline, trial, before), {trial, kBaseline, after}}) {
      Launch& launch = AddLaunch(own, goodput);
      launch.purpose = Purpose::kConfirm;
      launch.reference = result.trials[other].command;
    }
  }

  Result result;
};

void ExpectAllFormats(const std::string& name, const auto& subject) {
  test::ExpectReport(name + ".txt", render::ToText(ToDocument(subject), {.width = 120}));
  test::ExpectReport(name + ".md", render::ToMarkdown(ToDocument(subject)));
  test::ExpectReport(name + ".json", DumpJson(ToJson(subject)) + '\n');
}

TEST(ExpectedReportOfTune, Plan) { ExpectAllFormats("tune-plan", ExamplePlan()); }

TEST(ExpectedReportOfTune, Win) {
  FixedSearch search;
  const auto raise_limit = [](const char* value) {
    return Candidate{.change = {{"--max-num-seqs", value}},
                     .source = Source::kSymptom,
                     .reason = Describe(engines::Symptom::kRequestLimit),
                     .cause = findings::Kind::kRequestLimit};
  };
  const int winner = search.AddTrial(raise_limit("32"));
  const int failed =
      search.AddTrial({{.remove = {"--enforce-eager"}}, Source::kFinding, "Decode runs without graphs", 0.2});
  search.AddTrial(raise_limit("8"));
  search.AddLaunch(winner, 12).answers = "1111111101";
  Launch& crash = search.AddLaunch(failed, 1);
  crash.runs.clear();
  crash.status = Status::kFailed;
  crash.problem = "the server died: CUDA out of memory";
  search.AddConfirmingPair(winner, 4, 10);
  search.AddConfirmingPair(winner, 4, 10);
  for (const auto& [trial, tail_ms] : {std::pair(kBaseline, 600), {winner, 200}})
    search.result.trials[trial].launches[0].runs[0].fields["requests"] = {{"p99_ttft_ns", tail_ms * kMillisecond}};
  search.result.summary = {SearchVerdict::kImproved, winner, Ratio{2.5, 2.125, 3}, 2, true, {{winner, 3}}};
  search.result.left_out = {{"--kv-cache-dtype fp8", "it can reduce accuracy. Pass --allow-lossy to try it"}};
  AddEvidenceWarnings(search.result);
  ExpectAllFormats("tune-win", search.result);
}

TEST(ExpectedReportOfTune, NoGain) {
  FixedSearch search;
  const int slower = search.AddTrial({{{"--max-num-seqs", "1"}}});
  search.AddLaunch(slower, 3);
  search.result.summary = {.search_ratios = {{slower, 0.75}}};
  ExpectAllFormats("tune-no-gain", search.result);
}

bench::BenchRun RunWithFindings(int concurrency, std::vector<findings::Finding> found) {
  bench::BenchRun run{.max_concurrency = concurrency};
  run.analysis.findings = std::move(found);
  return run;
}

findings::Finding FindingWithFlags(findings::Kind kind, const std::string& flags, int harmed) {
  findings::Finding finding;
  finding.kind = kind;
  finding.change.flags = server::ShellWords(flags);
  finding.requests = harmed;
  finding.ttft_bound = {4 * kSecond, kSecond};
  return finding;
}

TEST(TuneAdvice, TheBestLoadsFindingsComeFirstAndLendTheirBoundsToSymptoms) {
  using enum findings::Kind;
  const std::vector<Candidate> advice = AdviceOfRuns(
      {RunWithFindings(
           64, {FindingWithFlags(kRequestLimit, "--max-num-seqs 64", 90), FindingWithFlags(kKvCapacity, "", 80)}),
       RunWithFindings(16, {FindingWithFlags(kLongPrefill, "--max-num-batched-tokens 512", 3),
                            FindingWithFlags(kRequestLimit, "--max-num-seqs 16", 9)})},
      {16});
  const std::vector<Candidate> ordered =
      OrderCandidates(advice, {{.change = {{"--of-a-step"}}}},
                      {{.change = {{"--of-a-symptom"}}},
                       {.change = {{"--gpu-memory-utilization", "0.95"}}, .cause = kKvCapacity},
                       {.change = {{"--max-num-seqs", "8"}}, .cause = kRequestLimit}},
                      *engines::FindEngine("vllm"));
  std::vector<std::string> texts;
  texts.reserve(ordered.size());
  for (const Candidate& each : ordered)
    texts.push_back(Describe(each.change) + " at " + std::to_string(each.prediction.load.concurrency));
  EXPECT_THAT(texts, testing::ElementsAre("--max-num-batched-tokens 512 at 16", "--max-num-seqs 16 at 16",
                                          "--max-num-seqs 8 at 16", "--gpu-memory-utilization 0.95 at 64",
                                          "--of-a-step at 0", "--of-a-symptom at 0"));
}

TEST(TuneReport, APredictionIsComparedOnlyWithLaunchesAtItsLoad) {
  FixedSearch search;
  for (const int load : {16, 64}) {
    const auto finding = FindingWithFlags(findings::Kind::kRequestLimit, "--max-num-seqs " + std::to_string(load), 9);
    const int trial = search.AddTrial(AdviceOfRuns({RunWithFindings(load, {finding})}, {load})[0]);
    for (const int seconds : {1, 3})
      search.AddLaunch(trial, 8).runs[0].fields["requests"] = {{"p99_ttft_ns", seconds * kSecond}};
  }
  const Json report = ToJson(search.result);
  ASSERT_EQ(report["predictions"].size(), 2);
  EXPECT_EQ(report["predictions"][0]["before_ns"], 4 * kSecond);
  EXPECT_EQ(report["predictions"][0]["at_best_ns"], kSecond);
  EXPECT_EQ(report["predictions"][0]["measured_ns"], 2 * kSecond);
  EXPECT_EQ(report["predictions"][1]["measured_ns"], nullptr);
  // A bound on TTFT predicts no gain in goodput.
  EXPECT_EQ(report["trials"][1]["predicted_gain"], nullptr);
}

TEST(TuneReport, LowAttainmentQualifiesTheVerdict) {
  FixedSearch search;
  search.result.warnings = {{"few_samples", "too few."}, {"low_attainment", "only 25% met the limits."}};
  EXPECT_EQ(std::get<render::Paragraph>(ToDocument(search.result)[2]).text, "Warning: only 25% met the limits.");
}

TEST(TuneReport, ThePagesRowsHaveEveryDeclaredColumn) {
  FixedSearch search;
  const Json trial = ToJson(search.result, render::JsonFor::kPage)["trials"][0];
  EXPECT_TRUE(ToJson(search.result, render::JsonFor::kPage).contains("trials_note"));
  const Json tables = render::AnyColumns::DescribeForPage();
  for (const auto& [name, row] : {std::pair("tune_trials", trial), {"tune_launches", trial["launches"][0]}}) {
    for (const Json& column : tables.at(name)) EXPECT_TRUE(row.contains(column["key"])) << column;
  }
}

}  // namespace
}  // namespace stepscope::tune
