#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/core/json.h"
#include "diagnosis/results/files.h"
#include "diagnosis/results/reader.h"
#include "tests/support/paths.h"

namespace stepscope::results {
namespace {

results::Run OnlyStoredRun(const std::string& name) {
  const std::vector<results::Run> runs = ReadResults(test::SourcePath("tests/data/results/" + name));
  EXPECT_EQ(runs.size(), 1);
  return runs.at(0);
}

results::Run RunOfText(const char* text) { return ReadRuns(Json::parse(text)).at(0); }

TEST(ResultReader, ReadsAFolderOfAiperfWithoutItsWarmUp) {
  const results::Run run = OnlyStoredRun("aiperf");
  EXPECT_EQ(run.model, "m");
  EXPECT_EQ(run.max_concurrency, 2);
  EXPECT_EQ(run.completed, 6);
  EXPECT_EQ(run.failed, 2);
  EXPECT_EQ(run.output_tokens, 8);
  EXPECT_EQ(run.cached_share, 0.25);
  EXPECT_EQ(run.slo_attainment, 0.75);
  EXPECT_EQ(run.slo_limits_ms.at("ttft"), 900);
  EXPECT_NEAR(*run.duration_s, 2.154, 0.001);
  EXPECT_NEAR(*run.output_throughput, 21.66, 0.01);
  EXPECT_NEAR(*run.ttft.mean, 336.48, 0.01);
  EXPECT_NEAR(*run.tpot.mean, 39.10, 0.01);
}

TEST(ResultReader, FollowsTheUnitThatAiperfStates) {
  const results::Run run = RunOfText(R"({"request_count": {"unit": "requests", "avg": 3}, "was_cancelled": true,
      "time_to_first_token": {"unit": "ns", "p50": 2e6}, "request_latency": {"unit": "sec", "p50": 2},
      "inter_token_latency": {"unit": "jiffies", "p50": 2},
      "input_config": {"perf_analyzer": {"stimulus": {"request_rate": 4}}}})");
  EXPECT_DOUBLE_EQ(*run.ttft.median, 2);
  EXPECT_EQ(run.e2e.median, 2000);
  EXPECT_EQ(run.tpot.median, std::nullopt);
  EXPECT_EQ(run.request_rate, 4);
  EXPECT_EQ(run.failed, 0);
  EXPECT_TRUE(run.interrupted);
  EXPECT_TRUE(RunOfText(R"({"error_request_count": {"unit": "requests", "avg": 3}})").all_failed());
}

TEST(ResultReader, TakesGuidellmsInterTokenLatencyAsTpot) {
  const results::Run run = OnlyStoredRun("guidellm.json");
  EXPECT_EQ(run.max_concurrency, 2);
  EXPECT_EQ(run.completed, 8);
  EXPECT_EQ(run.failed, 0);
  EXPECT_EQ(run.input_tokens, 32);
  EXPECT_NEAR(*run.output_throughput, 26.59, 0.01);
  EXPECT_NEAR(*run.ttft.median, 308.51, 0.01);
  EXPECT_NEAR(*run.tpot.median, 32.59, 0.01);
  EXPECT_NEAR(*run.e2e.median, 580.50, 0.01);
  EXPECT_GT(run.e2e.p99, run.e2e.median);
}

TEST(ResultReader, ReadsEachResultOfInferenceX) {
  const results::Run raw = RunOfText(R"({"num_prompts": 10, "completed": 9, "request_rate": "inf", "conc": "tag",
      "request_goodput:": 2, "total_token_throughput": 50, "median_e2el_ms": 70})");
  EXPECT_EQ(raw.failed, 1);
  EXPECT_EQ(raw.request_rate, std::nullopt);
  EXPECT_EQ(raw.request_goodput, 2);
  EXPECT_EQ(raw.total_throughput, 50);
  EXPECT_EQ(raw.e2e.median, 70);

  const results::Run fixed = RunOfText(R"({"hw": "h200", "conc": 4, "tp": 8, "ep": 1, "disagg": false, "isl": 8192,
      "osl": 1024, "tput_per_gpu": 900, "output_tput_per_gpu": 100, "median_tpot": 0.0125, "p99_e2el": 14})");
  EXPECT_EQ(fixed.deployment, "hw h200, tp 8");
  EXPECT_EQ(fixed.input_tokens, 8192);
  EXPECT_EQ(fixed.output_throughput_per_gpu, 100);
  EXPECT_EQ(fixed.output_throughput, std::nullopt);
  EXPECT_EQ(fixed.tpot.median, 12.5);
  EXPECT_EQ(fixed.e2e.p99, 14000);

  const results::Run agentic = RunOfText(R"({"conc": 4, "num_requests_successful": 7, "num_requests_total": 12,
      "request_accounting": {"records_warmup_dropped": 4, "records_error_dropped": 1},
      "request_metrics": {"latency": {"ttft": {"p50": 0.5}}, "throughput": {"output": {"tokens_per_second": 30}}}})");
  EXPECT_EQ(agentic.failed, 1);
  EXPECT_EQ(agentic.ttft.median, 500);
  EXPECT_EQ(agentic.output_throughput, 30);
}

TEST(ResultReader, KeepsNoKeyOfTheServer) {
  const results::Run run = RunOfText(R"({"output_throughput": 1, "server_info": {"tp_size": 2, "api_key": "opensesame",
      "random_seed": 7, "internal_states": [{"last_gen_throughput": 3}]}})");
  EXPECT_EQ(run.server, (Settings{{"tp_size", "2"}}));
}

TEST(ResultFiles, AFolderSkipsOtherFilesButNotADamagedResult) {
  const test::TemporaryFolder folder;
  folder.Write("c8/late.json", R"({"date": "20270102-000000", "output_throughput": 2})");
  folder.Write("c8/early.JSONL", R"({"date": "20270101-000000", "output_throughput": 1})");
  folder.Write("c8/._late.json", R"({"output_throughput": 3})");
  folder.Write("server.log", R"({"output_throughput": 4})");
  folder.Write("config.json", "{not a result");
  const std::vector<results::Run> runs = ReadResults(folder.path());
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[1].output_throughput, 2);
  folder.Write("c64.json", R"({"completed": 4, "output_thr)");
  EXPECT_THAT([&] { ReadResults(folder.path()); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("c64.json")));
}

}  // namespace
}  // namespace stepscope::results
