// What `bench` writes must read back as the run that it measured.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "diagnosis/results/files.h"
#include "diagnosis/results/reader.h"
#include "serving/bench/bench_formats.h"
#include "tests/support/paths.h"

namespace stepscope::bench {
namespace {

using requests::Distribution, requests::Goodput, requests::Summary;

BenchRun RunWithEveryFigure() {
  BenchRun run;
  run.tag = "new";
  run.model = "m";
  run.max_concurrency = 8;
  run.request_rate = 2.5;
  run.interrupted = run.profiled = true;
  run.accept_length = 2.25;
  run.server_info = {{"tp_size", 2}};
  run.summary_options.limits_ms = {
      {requests::Latency::kTtft, 50}, {requests::Latency::kTpot, 5}, {requests::Latency::kEndToEnd, 500}};
  Summary& summary = run.summary;
  summary.duration = 4 * kSecond;
  summary.completed = 10;
  summary.failed = 2;
  summary.peak_requests = 7;
  summary.mean_concurrency = 6.5;
  summary.input_tokens = 1000;
  summary.cached_tokens = 250;
  summary.output_tokens = 200;
  summary.request_throughput = 2.5;
  summary.output_throughput = 50;
  summary.total_throughput = 300;
  summary.goodput = Goodput{1.5, 0.5};
  summary.longest_gap_ms = 99;
  const auto from = [](double ms) {
    return Distribution{.mean = ms, .median = ms + 1, .p90 = ms + 2, .p95 = ms + 3, .p99 = ms + 4};
  };
  summary.ttft = from(10);
  summary.tpot = from(20);
  summary.itl = from(30);
  summary.latency = from(40);
  return run;
}

TEST(ResultRoundTrip, EachFigureComesBackInItsField) {
  const results::Run run = results::ReadRun(ToJson(RunWithEveryFigure()));
  const results::Run expected{.max_concurrency = 8,
                              .request_rate = 2.5,
                              .slo_limits_ms = {{"ttft", 50}, {"tpot", 5}, {"e2el", 500}},
                              .asked_requests = run.asked_requests,
                              .seed = run.seed,
                              .traffic = run.traffic,
                              .dataset = run.dataset,
                              .interrupted = true,
                              .profiled = true,
                              .duration_s = 4,
                              .completed = 10,
                              .failed = 2,
                              .peak_requests = 7,
                              .total_input_tokens = 1000,
                              .total_output_tokens = 200,
                              .input_tokens = 100,
                              .output_tokens = 20,
                              .cached_share = 0.25,
                              .mean_concurrency = 6.5,
                              .tokens_per_step = 2.25,
                              .request_throughput = 2.5,
                              .output_throughput = 50,
                              .total_throughput = 300,
                              .request_goodput = 1.5,
                              .slo_attainment = 0.5,
                              .ttft = {10, 11, 12, 13, 14},
                              .tpot = {20, 21, 22, 23, 24},
                              .itl = {30, 31, 32, 33, 34},
                              .e2e = {40, 41, 42, 43, 44},
                              .longest_gap_ms = 99,
                              .model = "m",
                              .tag = "new",
                              .server = {{"tp_size", "2"}}};
  EXPECT_EQ(run, expected);
  EXPECT_THAT(run.traffic, testing::Contains(testing::Pair("burstiness", "1")));
  EXPECT_THAT(run.dataset, testing::Contains(testing::Key("random_input_len")));
}

TEST(ResultRoundTrip, EachKindOfFileGivesTheSameRun) {
  const BenchRun measured = RunWithEveryFigure();
  const test::TemporaryFolder folder;
  AppendRun(folder.path() / "lines.jsonl", measured);
  SaveAsVllm(folder.path() / "saved.json", {}, measured, false);
  folder.Write("sweep.json", DumpJson(ToJson(BenchResult{{measured, measured}})));
  for (const char* name : {"lines.jsonl", "saved.json", "sweep.json"}) {
    results::Run run = results::ReadResults(folder.path() / name).back();
    run.file = run.date = "";
    run.line = 0;
    EXPECT_EQ(run, results::ReadRun(ToJson(measured))) << name;
  }
}

}  // namespace
}  // namespace stepscope::bench
