// Where the model runs on the CPU, host time stands in for the device's.
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

// Two ranks, whose matrix products take so long. Each of four layers ends in an all-reduce that waits for both.
void WriteCpuRun(const TemporaryFolder& folder, const std::array<double, 2>& micros) {
  const double layer = std::max(micros[0], micros[1]) + 300;
  for (const int rank : {0, 1}) {
    SmallTrace trace;
    for (int step = 0; step < 6; ++step) {
      const double start = step * (4 * layer + 500);
      trace.Range("step[DECODE bs=1]", start, 4 * layer);
      for (int i = 0; i < 4; ++i) {
        const double time = start + i * layer + 100;
        trace.Host("cpu_op", "aten::linear", time, micros[rank]).Host("cpu_op", "aten::mm", time + 1, micros[rank] - 2);
        trace.Host("cpu_op", "c10d::allreduce_", time + micros[rank], 5)
            .Range("gloo:all_reduce", time + micros[rank], layer - 100 - micros[rank]);
      }
    }
    folder.Write(fmt::format("1770000000.5-TP-{}.trace.json", rank),
                 trace.Text({{"distributedInfo", {{"rank", rank}, {"world_size", 2}}}}));
  }
}

TEST(CpuInference, HasAPeriodABudgetAndAStraggler) {
  const TemporaryFolder run;
  WriteCpuRun(run, {1000, 1600});
  const Json report = Report("triage", {run.path()});
  const Json stage = report["traces"][0]["stages"][0];
  EXPECT_EQ(stage["period_ns"], 8'100'000);
  EXPECT_THAT(Each(stage["budget"], "part"), ElementsAre("gemm", "wait", "host", "transfer"));
  EXPECT_THAT(Each<int>(stage["budget"], "ns"), ElementsAre(4'000'000, 2'400'000, 900'000, 800'000));
  EXPECT_THAT(report["findings"].at(0)["title"], HasSubstr("Rank 1"));
  EXPECT_THAT(report["findings"][0]["evidence"], HasSubstr("aten::linear"));
  EXPECT_THAT(report["findings"][0]["saving_ns"], Near(2.4e6, 0.05));
}

TEST(CpuInference, IsComparedAndGatedButNotWithAGpu) {
  const TemporaryFolder before, after;
  WriteCpuRun(before, {1000, 1000});
  WriteCpuRun(after, {1500, 1500});
  const Json stage = Report("diff", {before.path(), after.path()})["stages"].at(0);
  EXPECT_EQ(stage["after_period_ns"].get<int>() - stage["before_period_ns"].get<int>(), 2'000'000);
  EXPECT_EQ(stage["kernels"].at(0)["name"], "aten::linear");
  EXPECT_EQ(RunStepscope({"diff", before.path(), after.path(), "--fail-above", "5"}).status, 1);
  EXPECT_EQ(RunStepscope({"diff", before.path(), before.path(), "--fail-above", "5"}).status, 0);
  const SyntheticRun gpu({.layers = synth::Layers(2)});
  EXPECT_EQ(RunStepscope({"diff", before.path(), gpu.path(), "--fail-above", "5"}).status, 2);
}

}  // namespace
}  // namespace stepscope::test
