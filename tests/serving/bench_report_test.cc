// Renders fixed request records in each of bench's formats, and compares them with tests/serving/expected/bench-*.
#include "serving/bench/bench_report.h"

#include <gmock/gmock.h>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/results/metrics.h"
#include "serving/bench/bench_formats.h"
#include "serving/bench/checks.h"
#include "serving/bench/slo.h"
#include "tests/support/expected.h"

namespace stepscope::bench {
namespace {

// Twenty requests arrive 250 ms apart. Their latencies grow with `slowness`, and the last `failures` of them fail.
BenchRun RunOfFixedRecords(int concurrency, int slowness, int failures) {
  std::vector<Record> records;
  for (int i = 0; i < 20; ++i) {
    const Nanos ttft = (40 + 3 * i) * slowness * kMillisecond, gap = (8 + slowness + i % 4) * kMillisecond;
    records.push_back({.error = i < 20 - failures ? "" : "HTTP 503",
                       .start = i * kSecond / 4,
                       .ttft = ttft,
                       .latency = ttft + 15 * gap,
                       .itls = std::vector<Nanos>(15, gap),
                       .input_tokens = 128,
                       .output_tokens = 16,
                       .cached_tokens = 32,
                       .longest_gap = gap});
  }
  BenchRun run{.tag = "nightly",
               .invocation = "0123456789abcdef",
               .backend = "vllm",
               .engine = engines::FindEngine("vllm"),
               .model = "acme/tiny",
               .dataset = {.num_prompts = 20, .random_input_len = 128, .random_output_len = 16, .token_seed = 7},
               .request_rate = 4,
               .max_concurrency = concurrency,
               .summary_options = {.limits_ms = {{requests::Latency::kTtft, 150}, {requests::Latency::kTpot, 12}},
                                   .percentiles = {75, 99}},
               .pacing = requests::MeasurePacing(records),
               .expected_cache = {320, 640},
               .server = {.queue_ms = 1.5, .prefill_ms = 52, .behind_prefill_ms = 12.25}};
  run.summary = requests::Summarise(records, records.back().start + records.back().latency, true, run.summary_options);
  return run;
}

// Rounds the file's fractions to six decimals, because their last digits depend on the processor.
std::string ReadRounded(const std::filesystem::path& file) {
  const std::string text = ReadFile(file);
  std::string rounded;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view word = rest.substr(0, std::max<std::size_t>(1, rest.find_first_of(",:}\n")));
    const std::optional<double> number = Contains(word, ".") ? ParseNumber<double>(word) : std::nullopt;
    rounded += number ? DumpJson(std::round(*number * 1e6) / 1e6) : std::string(word);
    rest.remove_prefix(word.size());
  }
  return rounded;
}

void ExpectEveryFormat(const std::string& name, const BenchResult& result) {
  test::ExpectReport(name + ".txt", render::ToText(ToDocument(result), {}));
  test::ExpectReport(name + ".md", render::ToMarkdown(ToDocument(result)));
  const test::TemporaryFolder folder;
  for (const BenchRun& run : result.runs) {
    AppendRun(folder.path() / "runs.jsonl", run);
    AppendRow(folder.path() / "runs.csv", run);
  }
  test::ExpectReport(name + ".jsonl", ReadRounded(folder.path() / "runs.jsonl"));
  test::ExpectReport(name + ".csv", ReadRounded(folder.path() / "runs.csv"));
}

TEST(ExpectedReportOfBench, OneRun) { ExpectEveryFormat("bench-run", {{RunOfFixedRecords(8, 1, 0)}}); }

TEST(ExpectedReportOfBench, ASweepWithAnSloAndFailures) {
  BenchResult sweep{{RunOfFixedRecords(1, 1, 0), RunOfFixedRecords(8, 2, 0), RunOfFixedRecords(64, 3, 4)}};
  sweep.runs[0].pacing->slots_held_back = true;
  ExpectEveryFormat("bench-sweep", sweep);
}

BenchRun RunWithFinding(int concurrency, findings::Kind kind, int harmed) {
  BenchRun run = RunOfFixedRecords(concurrency, 1, 0);
  run.analysis.count = 20;
  run.analysis.verdict = "The verdict.";
  findings::Finding& finding = run.analysis.findings.emplace_back();
  finding.kind = kind;
  finding.title = "The title";
  finding.action = "Pass --the-flag.";
  finding.requests = harmed;
  return run;
}

TEST(BenchReport, EndsWithTheVerdictAndTheFindings) {
  using testing::HasSubstr;
  const BenchRun low = RunWithFinding(8, findings::Kind::kRequestLimit, 3),
                 high = RunWithFinding(64, findings::Kind::kRequestLimit, 17);
  const std::string single = render::ToText(ToDocument({{low}}), {.width = 200});
  EXPECT_THAT(single.substr(single.find("The verdict.")),
              AllOf(HasSubstr("(3 of 20 requests)"), HasSubstr("--the-flag")));
  EXPECT_THAT(render::ToText(ToDocument({{low, high}}), {.width = 200}),
              AllOf(HasSubstr("(17 of 20 requests at concurrency 64, rate 4)"), Not(HasSubstr("3 of 20")),
                    HasSubstr("also found at concurrency 8, rate 4.")));
}

TEST(BenchReport, AMissedRatePointsToItsCauseUnlessThatIsTheLoad) {
  const auto warning = [](findings::Kind kind) {
    BenchRun run = RunWithFinding(8, kind, 10);
    run.pacing->backlog_grew = true;
    return CheckRun(run, {}).at(0).message;
  };
  EXPECT_THAT(warning(findings::Kind::kRequestLimit), testing::HasSubstr("the finding \"The title\" (request_limit)"));
  EXPECT_THAT(warning(findings::Kind::kOverload), testing::EndsWith("Lower the rate."));
}

TEST(BenchSlo, TheHighestLoadKeepsItsRateAndItsAttainment) {
  // Failures are the only misses here, so the attainments are 100%, 90% and 80%.
  BenchResult sweep{{RunOfFixedRecords(64, 1, 4), RunOfFixedRecords(1, 1, 0), RunOfFixedRecords(8, 1, 2)}};
  const auto highest = [&] { return ToJson(sweep)["within_slo"]["highest"]["max_concurrency"]; };
  for (BenchRun& run : sweep.runs) {
    run.summary.goodput->attainment = Share(run.summary.completed, 20);
    run.pacing->backlog_grew = false;
  }
  EXPECT_EQ(highest(), 8);
  EXPECT_EQ(CheckMinAttainment(sweep), "");
  sweep.min_attainment = 0.8;
  EXPECT_EQ(highest(), 64);
  EXPECT_EQ(CheckMinAttainment(sweep), "");
  sweep.runs[0].pacing->backlog_grew = true;
  EXPECT_EQ(highest(), 8);
  sweep.min_attainment = 0.85;
  EXPECT_THAT(CheckMinAttainment(sweep), testing::EndsWith("it is 80% at concurrency 64, rate 4."));
  sweep.runs[1].pacing->backlog_grew = true;
  sweep.runs[1].max_concurrency = 8;
  sweep.runs[1].request_rate = 2;
  EXPECT_EQ(ToJson(sweep)["within_slo"]["monotonic"], false);
}

TEST(BenchReport, ComparedMetricsHaveTheKeysOfTheResultFile) {
  const Json run = ToJson(RunOfFixedRecords(8, 1, 0));
  std::vector<std::string_view> missing;
  for (const results::Metric& metric : results::AllMetrics()) {
    if (!run.contains(metric.name)) missing.push_back(metric.name);
  }
  // Only other clients measure these.
  EXPECT_THAT(missing, testing::ElementsAre("output_throughput_per_gpu", "total_throughput_per_gpu", "prefill_ms",
                                            "decode_step_ms"));
}

}  // namespace
}  // namespace stepscope::bench
