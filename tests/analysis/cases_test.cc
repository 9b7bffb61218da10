// Each of these small traces reproduces one feature of production traces.
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

using testing::AllOf;

std::string Case(const std::string& name) { return SourcePath("tests/data/cases/" + name); }
Json Triage(const std::string& name) { return Report("triage", {Case(name)}); }
Json OnlyStage(const Json& report) { return report["traces"][0]["stages"].at(0); }

TEST(Cases, AKernelThatWaitsForItsPredecessorOwnsOnlyWhatItAdds) {
  const Json report = Triage("waits_on_its_predecessor.json");
  const Json kernels = OnlyStage(report)["kernels"];
  const auto per_step = [&](const char* name, const char* key) { return Sum(Where(kernels, "name", name), key) / 5; };
  EXPECT_EQ(per_step("RMSNormKernel", "own_ns"), 2'000);
  EXPECT_EQ(per_step("RMSNormKernel", "total_ns"), 600'000);
  EXPECT_EQ(per_step("16x64_64x16", "own_ns"), 60'000);
  EXPECT_EQ(per_step("flash_fwd", "own_ns"), 120'000);
  EXPECT_THAT(kernels[1]["name"], HasSubstr("flash_fwd"));
  EXPECT_THAT(Where(report["findings"], "kind", "layer"), IsEmpty());
  EXPECT_THAT(RunStepscope({"triage", Case("waits_on_its_predecessor.json"), "--min-share", "0"}).out,
              HasSubstr("With waits"));
}

TEST(Cases, AnEarlyKernelOnASideStreamStartsNoStep) {
  EXPECT_EQ(OnlyStage(Triage("early_side_stream_a.json"))["period_ns"], 10'000'000);
  const Json diff =
      Report("diff", {Case("early_side_stream_a.json"), Case("early_side_stream_b.json"), "--fail-above", "1"});
  EXPECT_EQ(diff["stages"].at(0)["after_period_ns"], 10'000'000);
  EXPECT_EQ(diff["stages"][0]["change"], 0);
  EXPECT_THAT(diff["stages"][0]["step"]["after_ns"], Near(9.73e6, 0.001));
}

TEST(Cases, StubFramesAreNoSteps) {
  const Json report = Triage("stub_steps.json");
  EXPECT_THAT(Each<int>(report["traces"][0]["stages"], "steps"), ElementsAre(1, 0));
  EXPECT_EQ(OnlyStage(report)["stage"], "prefill");
  EXPECT_EQ(OnlyStage(report)["period_ns"], 80'000'000);
  EXPECT_THAT(report["notes"].dump(), HasSubstr("40.0 ms (50.0%)"));
}

TEST(Cases, TimeThatTwoFindingsExplainIsCountedOnce) {
  const Json findings = Triage("savings_overlap.json")["findings"];
  EXPECT_THAT(Each(findings, "kind"), ElementsAre("layer", "fusion"));
  EXPECT_THAT(Each<double>(findings, "saving_ns"), ElementsAre(Near(1.99e6), Near(0.12e6)));
  EXPECT_THAT(findings[0]["evidence"], HasSubstr("2 of its 10 kernels are slower"));
}

TEST(Cases, AStragglersCauseIsNamedOnlyWhereItAccountsForTheTime) {
  const Json straggler = Where(Triage("straggler")["findings"], "kind", "straggler").at(0);
  EXPECT_THAT(straggler["title"], HasSubstr("Rank 1"));
  EXPECT_THAT(straggler["evidence"], HasSubstr("the cause is not known"));
  EXPECT_THAT(straggler.dump(), Not(HasSubstr("Memcpy")));
}

TEST(Cases, AiterIsNotAdvisedWhereItIsOn) {
  const Json report = Triage("aiter_on.json");
  EXPECT_EQ(Where(report["traces"][0]["setup"], "name", "aiter").at(0)["state"], "on");
  EXPECT_THAT(report.dump(), Not(HasSubstr("USE_AITER")));
}

TEST(Cases, APassInPiecesWantsAFullGraph) {
  const Json first = Triage("piecewise.json")["findings"].at(0);
  EXPECT_THAT(first["evidence"], HasSubstr("piecewise graphs"));
  EXPECT_THAT(first["action"], AllOf(HasSubstr("full CUDA graph"), Not(HasSubstr("Speed up"))));
  EXPECT_EQ(first["change"]["flags"], Json::array({"-cc.cudagraph_mode=FULL_AND_PIECEWISE"}));
}

TEST(Cases, WithoutNamesTheActionIsToGetThem) {
  EXPECT_THAT(Triage("no_names.json")["findings"].at(0)["action"], HasSubstr("with_stack"));
}

TEST(Cases, OddLaunchesAndClocksGiveTheRightHostTime) {
  for (const std::string name : {"correlation_zero.json", "gpu_clock_early.json", "xpu.json"}) {
    const Json report = Triage(name);
    EXPECT_EQ(OnlyStage(report)["period_ns"], 800'000) << name;
    EXPECT_EQ(PartOf(OnlyStage(report), "host"), 560'000) << name;
    EXPECT_EQ(report["findings"].at(0)["kind"], "host") << name;
    EXPECT_EQ(Each(report["warnings"], "code"),
              name == "gpu_clock_early.json" ? std::vector<std::string>{"clock_skew"} : std::vector<std::string>{})
        << name;
  }
  EXPECT_THAT(Triage("xpu.json")["findings"].dump(), Not(HasSubstr("cuda-graph")));
}

TEST(Cases, AscendIsSaidNotToBeRead) {
  const Json report = Triage("ascend.json");
  EXPECT_THAT(report["warnings"].at(0)["message"], AllOf(HasSubstr("Ascend"), HasSubstr("does not read")));
  EXPECT_THAT(report["findings"], IsEmpty());
}

}  // namespace
}  // namespace stepscope::test
