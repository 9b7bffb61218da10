#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

std::vector<double> IdleMicroseconds(const SmallTrace& trace) {
  const Json idle = trace.Explain()["traces"][0]["idle"];
  std::vector<double> parts;
  for (const char* key : {"host_ns", "sync_ns", "launch_ns", "unrecorded_ns"})
    parts.push_back(idle[key].get<double>() / 1000);
  return parts;
}

TEST(Idle, AGapIsSplitWhereTheNextLaunchBegins) {
  EXPECT_THAT(IdleMicroseconds(SmallTrace().Launch("a", 0, 10, 90).Launch("b", 1100, 1108, 10)),
              ElementsAre(1000, 0, 8, 0));
}

TEST(Idle, AShortKernelInsideALongOneOpensNoGap) {
  const SmallTrace trace = SmallTrace().Launch("a", 0, 10, 90).Launch("b", 5, 20, 10, 8).Launch("c", 10, 103, 10);
  EXPECT_THAT(IdleMicroseconds(trace), ElementsAre(0, 0, 3, 0));
}

TEST(Idle, AWaitAnswersForAsMuchDelayAsItLasted) {
  const auto after_wait = [](double from) {
    return SmallTrace()
        .Launch("a", 0, 10, 990)
        .Call("cudaStreamSynchronize", from, 1005 - from)
        .Launch("b", 1500, 1505, 10);
  };
  EXPECT_THAT(IdleMicroseconds(after_wait(20)), ElementsAre(0, 500, 5, 0));
  EXPECT_THAT(IdleMicroseconds(after_wait(905)), ElementsAre(400, 100, 5, 0));
}

TEST(Idle, QueuedWorkThatWaitsMeansSomethingIsUnrecorded) {
  EXPECT_THAT(IdleMicroseconds(SmallTrace().Launch("a", 0, 10, 10).Launch("b", 15, 50'020, 10)),
              ElementsAre(0, 0, 0, 50'000));
}

TEST(Idle, LaunchesWithoutKernelsAreMissingDataNotIdleTime) {
  const SmallTrace trace = SmallTrace().Launch("a", 0, 10, 10).Call("cudaLaunchKernel", 15).Launch("b", 9000, 9020, 10);
  EXPECT_THAT(IdleMicroseconds(trace), ElementsAre(0, 0, 0, 9000));
  const Json report = trace.Triage();
  EXPECT_THAT(Each(report["warnings"], "code"), ElementsAre("gpu_events_missing"));
  EXPECT_THAT(report.at("findings"), IsEmpty());
}

TEST(Idle, LaunchesThatShareAnIdAreTakenInOrder) {
  SmallTrace trace;
  for (const double time : {0.0, 10.0, 20.0})
    trace.Host("cuda_runtime", "hipLaunchKernel", time, 4, {{"correlation", 7}});
  for (const double time : {30.0, 50.0, 70.0}) trace.Host("kernel", "k", time, 15, {{"correlation", 7}, {"stream", 1}});
  EXPECT_THAT(trace.Triage()["warnings"], IsEmpty());
  EXPECT_THAT(IdleMicroseconds(trace), ElementsAre(0, 0, 10, 0));
}

TEST(Idle, ALateGpuClockIsAllowedFor) {
  SmallTrace trace;
  for (int i = 0; i < 11; ++i) trace.Launch("k", 100.0 * i, 100.0 * i + 910, 20);
  EXPECT_THAT(Each(trace.Triage()["warnings"], "code"), ElementsAre("clock_skew"));
  EXPECT_THAT(IdleMicroseconds(trace), ElementsAre(700, 0, 100, 0));
}

TEST(Idle, LaunchesOfAnUnknownKindGiveAWarningAndNoFinding) {
  SmallTrace trace;
  for (int i = 0; i < 9; ++i)
    trace.Host("cpu_op", "aten::mm", 100.0 * i, 8)
        .Host("mtia_runtime", "run", 100.0 * i + 1, 5)
        .Kernel("k", 100.0 * i + 10, 20);
  const Json report = trace.Triage();
  EXPECT_THAT(Each(report["warnings"], "code"), ElementsAre("launches_not_read"));
  EXPECT_THAT(report["findings"], IsEmpty());
}

TEST(Idle, CapturedLaunchesAreNotMissing) {
  const SmallTrace trace = SmallTrace()
                               .Launch("a", 0, 10, 10)
                               .Call("cudaStreamBeginCapture", 20)
                               .Call("cudaLaunchKernel", 30)
                               .Call("cudaStreamEndCapture", 40);
  EXPECT_THAT(trace.Triage().at("warnings"), IsEmpty());
}

TEST(Idle, APlantedStallAndAPlantedWaitAreNamed) {
  const SyntheticRun stalled({.layers = synth::Layers(4), .run_ahead = false, .host_stalls = {{}}});
  EXPECT_THAT(stalled.Explain()["traces"][0]["idle"]["sites"][0]["location"], HasSubstr("build_grammar_mask"));
  const Json stall = Where(stalled.Triage()["findings"], "stage", "decode")[0];
  EXPECT_THAT(stall["action"], HasSubstr("build_grammar_mask"));
  EXPECT_THAT(stall["evidence"], HasSubstr("Recording stacks"));

  const SyntheticRun blocked({.layers = synth::Layers(4), .blocking_syncs = {{}}});
  const Json wait = Where(blocked.Triage()["findings"], "kind", "sync").at(0);
  EXPECT_THAT(wait["evidence"], testing::AllOf(HasSubstr("cudaStreamSynchronize"), HasSubstr("check_for_nan")));
}

TEST(Idle, WaitingForRequestsIsNoFinding) {
  SmallTrace trace;
  for (const double time : {0.0, 1e6, 2e6})
    trace.Range("step[EXTEND bs=1 toks=9]", time, 20).Launch("gemm", time + 1, time + 9, 5000);
  EXPECT_THAT(trace.Triage().at("findings"), IsEmpty());
}

TEST(Idle, WithoutStacksTheReportSaysHowToGetThem) {
  const SyntheticRun run({.engine = synth::Engine::kVllm, .stacks = false, .layers = synth::Layers(2), .graph = false});
  EXPECT_THAT(RunStepscope({"explain", run.path(), "--only", "idle"}).out, HasSubstr("torch_profiler_with_stack"));
}

TEST(Ranges, CountHostTimeAndTheGpuTimeLaunchedInside) {
  SmallTrace trace;
  trace.Range("work reqs=1", 0, 50)
      .Launch("a", 5, 100, 30)
      .Range("work reqs=2", 200, 70)
      .Launch("a", 205, 300, 40)
      .Launch("b", 280, 340, 9);
  const Json row = trace.Explain()["traces"][0]["ranges"].at(0);
  EXPECT_EQ(row["name"], "work");
  EXPECT_EQ(row["count"], 2);
  EXPECT_EQ(row["total_ns"], 120'000);
  EXPECT_EQ(row["gpu_ns"], 70'000);
}

TEST(Ranges, EachOfFlashRecsRulesHoldsOnlyWhereItShould) {
  const auto advice = [](synth::FlashRec flashrec) {
    return SyntheticRun({.engine = synth::Engine::kFlashrec, .layers = synth::Layers(2), .flashrec = flashrec})
        .Explain()["traces"][0]["range_advice"];
  };
  const auto fairness = HasSubstr("FlashInfer on both");
  const auto texts = [](const Json& list) { return list.get<std::vector<std::string>>(); };
  EXPECT_THAT(texts(advice({})), ElementsAre(fairness));
  EXPECT_THAT(texts(advice({.batch_wait = 50'000'000})),
              ElementsAre(HasSubstr("Graph tuning will not help"), fairness));
  EXPECT_THAT(texts(advice({.expand_in_graph = false})),
              ElementsAre(HasSubstr("multiple of the beam width"), fairness));
  EXPECT_THAT(texts(advice({.finalize = 20'000'000})), ElementsAre(HasSubstr("FLASHREC_DENSE_FINALIZE"), fairness));
}

}  // namespace
}  // namespace stepscope::test
