// The traces that more-traces.tsv in the public data lists, and their known values. Their repositories state no
// licence, so they are not in that folder: restore them into another, and name it in $STEPSCOPE_MORE_TRACES.
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

class ProductionTraces : public testing::Test {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("STEPSCOPE_MORE_TRACES");
    if (folder == nullptr) GTEST_SKIP() << "needs the traces of more-traces.tsv; set STEPSCOPE_MORE_TRACES";
    folder_ = folder;
  }

  Json Triage(const char* name, std::vector<std::string> flags = {}) const {
    flags.push_back(folder_ / name);
    return Report("triage", flags);
  }

  static Json StageOf(const Json& trace, const char* stage) { return Where(trace["stages"], "stage", stage).at(0); }
  static Json SettingsThatAreOn(const Json& report) {
    return Each(Where(report["traces"][0]["setup"], "state", "on"), "name");
  }

  std::filesystem::path folder_;
};

TEST_F(ProductionTraces, Gb300) {
  const Json report = Triage("sglang_gb300");
  ASSERT_EQ(report["traces"].size(), 4);
  for (const Json& trace : report["traces"]) EXPECT_THAT(StageOf(trace, "prefill")["period_ns"], Near(36.55e6, 0.002));
  const Json norm = Where(StageOf(report["traces"][0], "decode")["kernels"], "label", "\"RMSNormKernel\"").at(0);
  EXPECT_THAT(norm["total_ns"], Near(3810e3, 0.001));
  EXPECT_THAT(norm["own_ns"], Near(18e3, 0.05));
  EXPECT_THAT(SettingsThatAreOn(report), testing::IsSupersetOf({"all_reduce_norm_fusion", "overlap_scheduling"}));
  EXPECT_EQ(report["findings"].at(0)["change"]["flags"], Json::array({"--enable-fused-qk-norm-rope"}));
  EXPECT_THAT(Where(report["findings"], "kind", "layer"), IsEmpty());
  EXPECT_THAT(report["notes"].dump(), HasSubstr("up to 2048 tokens, and these have 4096"));
  EXPECT_THAT(report.dump(), Not(HasSubstr("--flashinfer-allreduce")));
}

TEST_F(ProductionTraces, Gb300WithItsBenchmark) {
  const Json report = Triage("sglang_gb300", {"--benchmark", folder_ / "sglang_gb300_unprofiled.jsonl"});
  EXPECT_THAT(StageOf(report["traces"][0], "decode")["period_ns"], Near(4.7e6));
  EXPECT_THAT(StageOf(report["traces"][0], "decode")["unprofiled_ns"], Near(4.07e6, 0.001));
  EXPECT_THAT(StageOf(report["traces"][0], "prefill")["workload_share"], Near(0.174 / 8.51, 0.01));
  EXPECT_THAT(Where(report["findings"], "kind", "host"), IsEmpty());
}

TEST_F(ProductionTraces, H200DecodeWithNoHostEvents) {
  const Json report = Triage("sglang_h200_decode");
  EXPECT_THAT(StageOf(report["traces"][0], "decode")["period_ns"], Near(9.81e6, 0.001));
  EXPECT_THAT(report["findings"].at(0)["change"]["flags"], Contains("--flashinfer-allreduce-fusion-backend"));
}

TEST_F(ProductionTraces, H200RanksInOneFile) {
  const Json straggler = Where(Triage("sglang_h200_merged")["findings"], "kind", "straggler").at(0);
  EXPECT_THAT(straggler["title"], HasSubstr("Rank 1"));
  EXPECT_THAT(straggler.dump(), Not(HasSubstr("cudaMemcpyAsync")));
}

TEST_F(ProductionTraces, Mi325xPrefillOnASecondThread) {
  const Json report = Triage("sglang_mi325x_prefill");
  EXPECT_EQ(StageOf(report["traces"][0], "prefill")["steps"], 1);
  EXPECT_THAT(StageOf(report["traces"][0], "prefill")["period_ns"], Near(2.75e9, 0.01));
  EXPECT_THAT(SettingsThatAreOn(report), Contains("aiter"));
  EXPECT_THAT(report.dump(), Not(HasSubstr("USE_AITER")));
}

TEST_F(ProductionTraces, Mi300xInPieces) {
  const Json report = Triage("vllm_mi300x_pieces");
  EXPECT_THAT(Each(report["traces"][0]["stages"], "stage"), ElementsAre("prefill", "decode"));
  EXPECT_THAT(Each<int>(report["traces"][0]["stages"], "steps"), ElementsAre(1, 9));
  EXPECT_THAT(report["findings"].at(0)["action"], HasSubstr("full CUDA graph"));
}

}  // namespace
}  // namespace stepscope::test
