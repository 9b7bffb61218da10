#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

Json OverlapOf(const SmallTrace& trace, const char* kernel) {
  return Where(trace.Triage()["traces"][0]["stages"][0]["overlap"], "kernel", kernel).at(0);
}

TEST(Overlap, OnlyAnotherStreamHides) {
  const SmallTrace apart = SmallTrace().Launch("gemm", 0, 10, 100).Launch("ncclDevKernel_AllReduce", 5, 30, 90, 9);
  EXPECT_EQ(OverlapOf(apart, "nccl")["verdict"], "hidden");
  EXPECT_EQ(OverlapOf(apart, "nccl")["hidden_ns"], 80'000);
  EXPECT_EQ(OverlapOf(apart, "gemm")["exclusive_ns"], 20'000);

  const SmallTrace together = SmallTrace().Launch("gemm", 0, 10, 100).Launch("ncclDevKernel_AllReduce", 5, 30, 90);
  EXPECT_EQ(OverlapOf(together, "nccl")["verdict"], "headroom");
  EXPECT_EQ(OverlapOf(together, "nccl")["hidden_ns"], 0);
  EXPECT_EQ(OverlapOf(together, "gemm")["verdict"], "dependent");
}

TEST(Overlap, TimeBesideTwoStreamsCountsOnce) {
  const SmallTrace trace = SmallTrace().Launch("long", 0, 10, 100).Launch("b", 5, 20, 30, 8).Launch("c", 10, 40, 30, 9);
  EXPECT_EQ(OverlapOf(trace, "long")["hidden_ns"], 50'000);
}

TEST(Overlap, AnotherDeviceHidesNothing) {
  SmallTrace trace = SmallTrace().Launch("gemm", 0, 10, 100).Launch("near", 5, 90, 40, 8).Call("cudaLaunchKernel", 10);
  trace.Host("kernel", "far", 20, 50, {{"correlation", 3}, {"device", 1}, {"stream", 9}});
  EXPECT_EQ(OverlapOf(trace, "gemm")["hidden_ns"], 20'000);
  EXPECT_EQ(OverlapOf(trace, "far")["hidden_ns"], 0);
}

TEST(Fusion, AChainCrossesNeitherStreamsNorSteps) {
  const auto splits = [](int second_stream, bool step_between) {
    SmallTrace trace;
    for (int time = 0; time < 1000; time += 100) {
      trace.Range("step[DECODE bs=1]", time, 10).Launch("rotary_embedding_kernel", time + 1, time + 10, 5);
      if (step_between) trace.Range("step[DECODE bs=1]", time + 11, 10);
      trace.Launch("store_kvcache", time + 12, time + 20, 5, second_stream).Launch("gemm", time + 17, time + 30, 50);
    }
    return Where(trace.Triage()["traces"][0]["stages"][0]["fusion"], "state", "split").size();
  };
  EXPECT_EQ(splits(7, false), 1);
  EXPECT_EQ(splits(8, false), 0);
  EXPECT_EQ(splits(7, true), 0);
}

TEST(Operators, SelfTimeLeavesOutCallees) {
  const SmallTrace trace = SmallTrace().Host("cpu_op", "aten::linear", 0, 100).Host("cpu_op", "aten::addmm", 10, 80);
  const Json rows = trace.Triage()["traces"][0]["stages"][0]["operators"];
  EXPECT_THAT(Each(rows, "name"), ElementsAre("aten::addmm", "aten::linear"));
  EXPECT_THAT(Each<int>(rows, "self_ns"), ElementsAre(80'000, 20'000));
}

Json DecodeKernels(const Json& trace) { return Where(trace["stages"], "stage", "decode").at(0)["kernels"]; }

TEST(Sources, AReplayedKernelGetsThoseOfItsEagerTwin) {
  for (const synth::Vendor vendor : {synth::Vendor::kNvidia, synth::Vendor::kRocm}) {
    synth::Options options{.vendor = vendor, .layers = synth::Layers(3), .steps = synth::Steps(0, 2)};
    const SyntheticRun formal(options);
    options.capture_traces = true;
    const SyntheticRun captured(options);
    options.capture_traces = options.graph = false;
    const SyntheticRun eager(options);

    const Json truth = Where(DecodeKernels(eager.Triage()["traces"][0]), "category", "gemm");
    ASSERT_THAT(truth, Not(IsEmpty()));
    const Json by_position = captured.Triage()["traces"][0];
    const Json by_alignment = FirstTrace("triage", {formal.path(), "--mapping-input", eager.path()});
    EXPECT_GT(by_position["attribution"]["position_ns"], 0);
    EXPECT_GT(by_alignment["attribution"]["alignment_ns"], 0);
    for (const Json& mapped : {by_position, by_alignment}) {
      EXPECT_EQ(mapped["attribution"]["none_in_graphs_ns"], 0);
      for (const Json& row : truth) {
        const Json found = Where(DecodeKernels(mapped), "name", row["name"].dump()).at(0);
        EXPECT_THAT(Each(found["sites"], "module"), testing::UnorderedElementsAreArray(Each(row["sites"], "module")));
      }
    }
    const Json alone = formal.Triage();
    EXPECT_THAT(Where(DecodeKernels(alone["traces"][0]), "category", "gemm").at(0).at("sites"), IsEmpty());
    EXPECT_THAT(alone["notes"].dump(), HasSubstr("--disable-cuda-graph"));
  }
}

TEST(Sources, ByNameOnlyWhatAllLaunchesShareIsGiven) {
  SmallTrace mapping;
  mapping.Frame("m.py(1): one", 0, 9).Launch("sole", 1, 10, 1).Frame("m.py(2): two", 10, 9).Launch("both", 11, 20, 1);
  mapping.Frame("m.py(3): three", 20, 9).Launch("both", 21, 30, 1);
  SmallTrace formal;
  formal.Call("cudaGraphLaunch", 0).Kernel("both", 10, 3).Kernel("sole", 20, 2);
  for (int i = 0; i < 8; ++i) formal.Kernel("unknown", 30 + i, 0.1);
  const TemporaryFolder folder;
  const Json trace = FirstTrace(
      "triage", {folder.Write("f.json", formal.Text()), "--mapping-input", folder.Write("m.json", mapping.Text())});
  EXPECT_EQ(trace["attribution"]["name_ns"], 2000);
  EXPECT_THAT(trace["stages"][0]["kernels"].at(0).at("sites"), IsEmpty());
  EXPECT_THAT(Each(trace["stages"][0]["kernels"][1]["sites"], "location"), ElementsAre("m.py:1 one"));
}

TEST(Findings, AreRankedAndNeverAddUpToMoreThanAStep) {
  const SyntheticRun run({.layers = synth::Layers(8),
                          .steps = synth::Steps(0, 6),
                          .run_ahead = false,
                          .tensor = 2,
                          .stragglers = {{.rank = 1, .factor = 1.4}},
                          .host_stalls = {{.duration = 300'000}},
                          .slow_layers = {{.index = 3, .factor = 2}},
                          .capture_traces = true});
  const Json findings = run.Triage()["findings"];
  EXPECT_THAT(Each(findings, "kind"), testing::IsSupersetOf({"straggler", "host", "layer", "fusion"}));
  const std::vector<double> savings = Each<double>(findings, "saving_ns");
  EXPECT_TRUE(std::is_sorted(savings.rbegin(), savings.rend()));
  EXPECT_LT(Sum(findings, "saving_ns"), run.ranks[0].truth.steps[3].gpu.span_ns);
}

TEST(Findings, AdviceOnCollectivesUsesTheTransferNotTheWait) {
  const SyntheticRun run(
      {.layers = synth::Layers(4), .steps = synth::Steps(3, 0), .tensor = 8, .stragglers = {{.rank = 1, .factor = 2}}});
  const Json report = run.Triage();
  const Json& findings = report["findings"];
  EXPECT_EQ(findings[0]["kind"], "straggler");
  const Json communication = Where(findings, "kind", "communication");
  ASSERT_EQ(communication.size(), 1);
  const synth::Truth& truth = run.ranks[0].truth;
  ASSERT_GT(truth.wait_ns, truth.transfer_ns / 2);
  const double transfer = PartOf(report["traces"][0]["stages"][0], "transfer");
  EXPECT_THAT(transfer, Near(truth.transfer_ns / 3.0, 0.05));
  EXPECT_THAT(communication[0]["evidence"].get<std::string>(),
              HasSubstr("Moving data takes " + FormatDuration(static_cast<Nanos>(transfer))));
  EXPECT_EQ(communication[0]["trade_off"], true);
}

TEST(Findings, AGemmFarBelowTheBestOnesShareOfTheRoofIsNamed) {
  // Both move the same bytes, which take an H100 10 us.
  const auto findings = [](double second_micros) {
    SmallTrace trace;
    const auto product = [&](const char* name, double time, double micros) {
      trace
          .Host("cpu_op", name, time, 6,
                {{"Input Dims", {{16, 4096}, {4096, 4096}}}, {"Input type", {"c10::BFloat16", "c10::BFloat16"}}})
          .Launch("nvjet_tst_128x8", time + 1, time + 10, micros);
    };
    trace.Range("step[DECODE bs=16]", 0, 40);
    product("aten::mm", 1, 20);
    product("aten::linear", 21, second_micros);
    const TemporaryFolder folder;
    const Json metadata = Json::parse(R"({"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]})");
    return Where(Report("triage", {folder.Write("trace.json", trace.Text(metadata))})["findings"], "kind", "roofline");
  };
  const Json slow = findings(80);
  ASSERT_EQ(slow.size(), 1);
  EXPECT_THAT(slow[0]["evidence"], HasSubstr("aten::linear (16 x 4096 x 4096)"));
  EXPECT_THAT(slow[0]["saving_ns"], Near(60'000, 0.001));
  EXPECT_THAT(findings(25), IsEmpty());
}

TEST(Findings, ARangeRuleClaimsTheIdleTimeInItsRanges) {
  const auto findings = [](Nanos batch_wait) {
    return SyntheticRun({.engine = synth::Engine::kFlashrec,
                         .layers = synth::Layers(2),
                         .steps = {{synth::Stage::kPrefill}, {}, {synth::Stage::kPrefill}, {}, {}},
                         .run_ahead = false,
                         .flashrec = {.batch_wait = batch_wait}})
        .Triage()["findings"];
  };
  const Json waiting = Where(findings(100 * kMillisecond), "kind", "range");
  ASSERT_EQ(waiting.size(), 1);
  EXPECT_THAT(waiting[0]["title"], HasSubstr("Waiting for a batch"));
  EXPECT_THAT(waiting[0]["evidence"], HasSubstr("flashrec.batch.wait"));
  // Only the second wait lies between GPU events, and the second prefill stands for its stage.
  EXPECT_THAT(waiting[0]["saving_ns"], Near(100e6));
  EXPECT_THAT(Where(findings(kMicrosecond), "kind", "range"), IsEmpty());
}

}  // namespace
}  // namespace stepscope::test
