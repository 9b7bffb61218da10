// Real traces, and the answers that other tools get wrong on them.
#include "base/core/files.h"
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

// Each public trace is read once.
const Json& Real(std::string_view command, std::string_view name) {
  static std::map<std::string, Json> known;
  Json& report = known[std::string(command).append(name)];
  if (report.is_null()) report = Report(std::string(command), {Public(std::string(name))});
  return report;
}
const Json& RealTrace(std::string_view command, std::string_view name) { return Real(command, name)["traces"][0]; }
const Json& RealStage(const std::string& name) { return RealTrace("triage", name)["stages"][0]; }
Json SplitRows(const std::string& name) { return Where(RealStage(name)["fusion"], "state", "split"); }

// testing::Each alone holds for an empty list too.
template <typename Matcher>
auto SomeAndAll(const Matcher& matcher) {
  return testing::AllOf(Not(IsEmpty()), testing::Each(matcher));
}

const std::string kSglangDecode = "sglang_decode/sglang_Qwen3-8B_decode.json.gz";
const std::string kSglangPrefill = "sglang_prefill/sglang_Qwen3-8B_prefilldecode.json.gz";
const std::string kVllmDecode = "vllm_decode/graph_execution.json.gz";
const std::string kVllmPiecewise = "vllm_piecewise/graph_execution.json.gz";
const std::string kB200 = "vllm_b200/eager_trace.json.gz";
const std::string kH100 = "transformers_h100/Qwen_Qwen1.5-0.5B-Chat__1016005.json.gz";

class PublicTraces : public testing::Test {
  void SetUp() override { SKIP_WITHOUT_DATA(); }
};

TEST_F(PublicTraces, TotalsEqualTheReferenceAndRowsAddUp) {
  const std::string table = ReadFile(Public("expected.tsv"));
  const std::vector<std::string_view> lines = Split(Trim(table), '\n');
  ASSERT_GT(lines.size(), 1);
  for (const std::string_view line : lines) {
    const std::vector<std::string_view> cells = Split(line, '\t');
    if (cells[0] == "trace") continue;
    const Json& trace = RealTrace("triage", cells[0]);
    const Json& gpu = trace["gpu"];
    EXPECT_EQ(
        fmt::format("{}\t{}\t{}\t{}", cells[0], gpu["events"].dump(), gpu["total_ns"].dump(), gpu["busy_ns"].dump()),
        line);
    double listed = 0;
    double other = 0;
    for (const Json& stage : trace["stages"]) {
      listed += Sum(stage["kernels"], "total_ns");
      other += Sum(Where(stage["kernels"], "category", "other"), "total_ns");
    }
    EXPECT_EQ(listed, gpu["total_ns"]) << line;
    if (line.starts_with("sglang") || line.starts_with("vllm") || line.starts_with("transformers")) {
      EXPECT_LE(other, 0.03 * listed) << line;
    }
  }
}

TEST_F(PublicTraces, UnrecordedWorkIsNotIdleTime) {
  const Json& trace = RealTrace("explain", kSglangDecode);
  EXPECT_THAT(trace["idle"]["unrecorded_ns"], Near(463.3e6, 0.001));
  EXPECT_LT(trace["idle"]["host_ns"], 500'000);
  EXPECT_THAT(trace["steps"][0]["span_ns"], Near(10.45e6, 0.01));
  EXPECT_THAT(Where(Real("triage", kSglangDecode)["findings"], "kind", "host"), IsEmpty());
}

TEST_F(PublicTraces, StarvationIsTheFirstFindingAndNamesCode) {
  const Json& idle = RealTrace("explain", kB200)["idle"];
  EXPECT_THAT(idle["host_ns"], Near(63.6e6, 0.005));
  EXPECT_THAT(idle["sites"][0]["location"], HasSubstr("vllm/"));
  const Json& first = Real("triage", kB200)["findings"][0];
  EXPECT_EQ(first["kind"], "host");
  EXPECT_THAT(first["action"], HasSubstr("--enforce-eager"));
}

TEST_F(PublicTraces, AsynchronousSchedulingSavesAllTheTimeBetweenPasses) {
  const Json& findings = Real("triage", "vllm_rtx3090_a")["findings"];
  EXPECT_EQ(findings.at(0)["stage"], "decode");
  EXPECT_EQ(findings[0]["change"]["flags"], Json::array({"--async-scheduling"}));
  EXPECT_THAT(findings[0]["saving_ns"], Near(1'162'000, 0.03));
  EXPECT_EQ(Where(findings, "kind", "sync").size(), 1);
}

TEST_F(PublicTraces, AiterIsSeenInMangledNames) {
  for (const std::string& name : {kSglangDecode, kVllmDecode}) {
    EXPECT_THAT(Real("triage", name)["findings"].dump(), Not(HasSubstr("USE_AITER"))) << name;
  }
}

TEST_F(PublicTraces, TemplateArgumentsAndOrderMakeNoFalseFusion) {
  for (const std::string& name : {kVllmDecode, kVllmPiecewise}) {
    ASSERT_THAT(SplitRows(name), Not(IsEmpty()));
    EXPECT_THAT(Where(SplitRows(name), "family", "quant"), IsEmpty());
  }
  EXPECT_THAT(Where(SplitRows(kB200), "kernels", "fmha"), IsEmpty());
  const Json all_reduce = Where(SplitRows(kB200), "kernels", "multimem_all_reduce").at(0);
  EXPECT_EQ(all_reduce["occurrences"], 72);
  EXPECT_THAT(all_reduce["total_ns"], Near(3.1e6, 0.03));
}

TEST_F(PublicTraces, TheTrueChainIsFoundWithoutBystanders) {
  const Json chain = Where(SplitRows(kSglangDecode), "kernels", "store_kvcache").at(0);
  EXPECT_EQ(chain["occurrences"], 36);
  EXPECT_EQ(chain["kernels"].size(), 6);
  EXPECT_THAT(chain["total_ns"], Near(1.05e6));
  EXPECT_THAT(chain["saving_ns"], Near(0.85e6, 0.05));
  EXPECT_THAT(Where(SplitRows(kVllmDecode), "kernels", "reshape_and_cache").at(0)["total_ns"], Near(0.29e6, 0.05));
}

TEST_F(PublicTraces, FinishedFusionSavesNothing) {
  const Json rows = Where(RealStage(kSglangPrefill)["fusion"], "kernels", "act_and_mul");
  EXPECT_THAT(Each(rows, "state"), ElementsAre("fused"));
  EXPECT_THAT(Sum(rows, "total_ns"), Near(16.5e6));
  EXPECT_EQ(Sum(rows, "saving_ns"), 0);
}

TEST_F(PublicTraces, NamesAreReadRightly) {
  const auto categories = [](const std::string& trace, const char* part) {
    return Each(Where(RealStage(trace)["kernels"], "name", part), "category");
  };
  EXPECT_THAT(categories(kSglangDecode, "Cijk_"), SomeAndAll("gemm"));
  EXPECT_THAT(categories(kSglangDecode, "store_kvcache"), SomeAndAll("kv_cache"));
  EXPECT_THAT(categories(kSglangDecode, "add_rmsnorm_quant"), SomeAndAll("norm"));
  EXPECT_THAT(categories(kVllmDecode, "reshape_and_cache_flash"), SomeAndAll("kv_cache"));
  EXPECT_THAT(categories(kVllmDecode, "_combined_routing_compute"), SomeAndAll("moe"));
  EXPECT_THAT(RealStage(kB200)["categories"]["communication"], Near(2.14e6));
}

TEST_F(PublicTraces, ContentTellsStageAndEngineWhateverTheFolder) {
  const TemporaryFolder folder;
  folder.Write("vs_vllm/run_prefill_tuning/x_prefill.json.gz", ReadFile(Public(kSglangDecode)));
  const Json trace = FirstTrace("triage", {folder.path()});
  EXPECT_EQ(trace["engine"], "sglang");
  EXPECT_THAT(Each(trace["stages"], "stage"), ElementsAre("decode"));
  EXPECT_THAT(Each(RealTrace("triage", kSglangPrefill)["stages"], "stage"), ElementsAre("prefill"));
  EXPECT_THAT(Each(RealTrace("triage", kVllmPiecewise)["stages"], "stage"), ElementsAre("mixed"));
}

TEST_F(PublicTraces, GraphKernelsTakeSourcesFromTheCaptureOrAMappingTrace) {
  for (const std::string& name : {kSglangDecode, kVllmDecode, kVllmPiecewise}) {
    EXPECT_EQ(RealTrace("triage", name)["attribution"]["none_in_graphs_ns"], 0) << name;
    EXPECT_THAT(RealStage(name)["kernels"].dump(), Not(HasSubstr("replay\""))) << name;
  }
  const TemporaryFolder folder;
  const std::string alone = folder.Write("decode.json.gz", ReadFile(Public(kSglangDecode)));
  EXPECT_THAT(Where(FirstTrace("triage", {alone})["stages"][0]["kernels"], "name", "Cijk_").at(0).at("sites"),
              IsEmpty());

  // The prefill has other GEMM and attention kernels, yet gives each the module that the capture does.
  const Json aligned = FirstTrace("triage", {"--formal-input", alone, "--mapping-input", Public(kSglangPrefill)});
  EXPECT_GT(aligned["attribution"]["alignment_ns"], 9e6);
  for (const char* category : {"gemm", "attention"}) {
    const Json truth = Where(RealStage(kSglangDecode)["kernels"], "category", category);
    const Json found = Where(aligned["stages"][0]["kernels"], "category", category);
    ASSERT_THAT(truth, Not(IsEmpty()));
    ASSERT_EQ(found.size(), truth.size());
    for (std::size_t i = 0; i < truth.size(); ++i)
      EXPECT_EQ(Each(found[i]["sites"], "module"), Each(truth[i]["sites"], "module"));
  }
}

TEST_F(PublicTraces, SitesLookPastWrappersAndKeepUsesApart) {
  const Json& kernels = RealStage(kSglangPrefill)["kernels"];
  EXPECT_THAT(kernels.dump(), Not(testing::AnyOf(HasSubstr("unquant.py"), HasSubstr("kernel_shape_profiler"))));
  const Json sites = Where(Where(kernels, "category", "gemm"), "launches", "72").at(0)["sites"];
  EXPECT_THAT(Each<double>(sites, "total_ns"), ElementsAre(Near(95.4e6), Near(29.5e6)));
  EXPECT_THAT(Each(sites, "module"),
              ElementsAre(HasSubstr("Qwen2MLP/RowParallel"), HasSubstr("Qwen3Attention/RowParallel")));
}

TEST_F(PublicTraces, OverlapComesFromOneTraceAndOffersNoGemm) {
  for (const std::string& name : {kSglangDecode, kB200}) {
    EXPECT_THAT(Each(Where(RealStage(name)["overlap"], "category", "gemm"), "verdict"), SomeAndAll("dependent"));
  }
  EXPECT_THAT(Each(Where(RealStage(kB200)["overlap"], "kernel", "multimem"), "verdict"), ElementsAre("headroom"));
  EXPECT_EQ(Sum(RealStage(kB200)["overlap"], "hidden_ns"), 0);
  EXPECT_THAT(Sum(RealStage(kB200)["overlap"], "same_stream_ns"), Near(69'000, 0.05));
}

TEST_F(PublicTraces, OnlyTheStepsOwnWorkCounts) {
  EXPECT_THAT(Each(RealStage("alexnet")["kernels"], "name"), SomeAndAll(Not(HasSubstr("Context Sync"))));
  EXPECT_THAT(Each<double>(RealTrace("triage", kH100)["stages"], "total_ns"), ElementsAre(Near(31.9e6), Near(13.7e6)));
}

TEST_F(PublicTraces, NestedOperatorsCountOnceAndNothingExceedsTheRoof) {
  const Json gemms = Where(RealTrace("explain", kSglangDecode)["roofline"], "kind", "gemm");
  EXPECT_THAT(Sum(gemms, "total_ns"), Near(5.78e6));
  EXPECT_THAT(Each<double>(RealTrace("explain", kVllmDecode)["roofline"], "share_of_roof"), SomeAndAll(testing::Le(1)));
}

TEST_F(PublicTraces, LayersAreFoundAndTheSlowOneIsAFinding) {
  EXPECT_EQ(RealTrace("explain", kSglangDecode)["layers"]["count"], 36);
  EXPECT_THAT(Each(Real("triage", kSglangDecode)["findings"], "title"), Contains(HasSubstr("Layer 7")));
}

TEST_F(PublicTraces, NothingIsRounded) {
  const Json& idle = RealTrace("explain", kVllmDecode)["idle"];
  EXPECT_EQ(idle["launch_ns"], 25'473);
  EXPECT_EQ(idle["host_ns"], 0);
}

TEST_F(PublicTraces, ACpuTraceGetsAnOperatorTableAndNoEngine) {
  const Json& report = Real("triage", "cpu_only");
  EXPECT_THAT(Each(report["warnings"], "code"), Contains("no_gpu_events"));
  EXPECT_TRUE(report["traces"][0]["engine"].is_null());
  EXPECT_THAT(report["traces"][0]["stages"][0]["operators"], Not(IsEmpty()));
}

// Such text takes about 2.7 bytes a token; the budget is 4,000 tokens.
TEST_F(PublicTraces, MarkdownSuitsAnAgentsContext) {
  for (const char* name : {"vllm_rtx3090_a", "vllm_b200", "transformers_h100"}) {
    EXPECT_THAT(RunStepscope({"triage", Public(name), "--format", "markdown"}).out.size(),
                testing::AllOf(testing::Gt(2000), testing::Lt(10'500)))
        << name;
  }
}

}  // namespace
}  // namespace stepscope::test
