#include <fstream>

#include "report/sections/explain_sections.h"
#include "tests/analysis/timelines.h"

namespace stepscope::test {
namespace {

using roofline::Bound;
using roofline::Entry;
using roofline::Kind;
using testing::HasSubstr;

constexpr const char* kProduct = "nvjet_tst_128x8";
constexpr const char* kHalves = R"(["c10::BFloat16","c10::BFloat16","c10::BFloat16","c10::BFloat16"])";

std::vector<std::string> CsvFields(const std::string& line) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
  }
  return fields;
}

Entry Find(const roofline::Result& result, std::int64_t n, std::int64_t k) {
  for (const Entry& entry : result.entries) {
    if (entry.n == n && entry.k == k) return entry;
  }
  ADD_FAILURE() << "no GEMM of " << n << " x " << k;
  return {};
}

std::vector<Entry> OfKind(const roofline::Result& result, Kind kind) {
  std::vector<Entry> entries = result.entries;
  std::erase_if(entries, [&](const Entry& entry) { return entry.kind != kind; });
  return entries;
}

TEST(PublicRoofline, TimePerShapeAgreesWithTraceLens) {
  SKIP_WITHOUT_DATA();
  for (const std::string name : {"sglang_decode", "sglang_prefill", "vllm_decode", "vllm_piecewise"}) {
    std::ifstream csv(DataPath("tracelens_results/" + name + "/GEMM.csv"));
    std::string line;
    std::getline(csv, line);
    const std::vector<std::string> titles = CsvFields(line);
    std::size_t shapes = 0;
    while (std::getline(csv, line)) {
      const std::vector<std::string> fields = CsvFields(line);
      const auto field = [&](const char* title) {
        return fields.at(std::find(titles.begin(), titles.end(), title) - titles.begin());
      };
      // TraceLens lists each GEMM again under the engine's own operator.
      if (!field("name").starts_with("aten::")) continue;
      ++shapes;
      const Entry entry =
          Find(AnalysedPublic(name).roofline, std::stoll(field("param: N")), std::stoll(field("param: K")));
      EXPECT_EQ(entry.m, std::stoll(field("param: M"))) << name;
      EXPECT_EQ(entry.launches, std::stoll(field("name_count"))) << name;
      EXPECT_NEAR(static_cast<double>(entry.total) / 1e3 / std::stod(field("Kernel Time (µs)_sum")), 1, 0.02) << name;
    }
    EXPECT_GT(shapes, 0) << name;
    EXPECT_EQ(OfKind(AnalysedPublic(name).roofline, Kind::kGemm).size(), shapes) << name;
  }
}

TEST(PublicRoofline, DecodeGemmsCountOnceAndAreBoundByMemory) {
  SKIP_WITHOUT_DATA();
  const roofline::Result& result = AnalysedPublic("sglang_decode").roofline;
  Nanos total = 0;
  for (const Entry& entry : OfKind(result, Kind::kGemm)) total += entry.total;
  EXPECT_NEAR(total, 5'780'000, 10'000);
  const std::tuple<int, int, double> expected[] = {
      {24576, 4096, 0.57}, {4096, 12288, 0.47}, {6144, 4096, 0.38}, {4096, 4096, 0.38}, {151936, 4096, 0.60}};
  for (const auto& [n, k, share] : expected) {
    EXPECT_NEAR(Find(result, n, k).share_of_roof.value_or(0), share, 0.005) << n;
    EXPECT_EQ(Find(result, n, k).bound, Bound::kMemory);
  }
}

TEST(PublicRoofline, OneKernelInTwoModulesIsTwoEntries) {
  SKIP_WITHOUT_DATA();
  const Entry output = Find(AnalysedPublic("sglang_prefill").roofline, 4096, 4096);
  const Entry down = Find(AnalysedPublic("sglang_prefill").roofline, 4096, 12288);
  EXPECT_EQ(output.kernel, down.kernel);
  EXPECT_THAT(output.module, HasSubstr("Qwen3Attention/RowParallelLinear"));
  EXPECT_THAT(down.module, HasSubstr("Qwen2MLP/RowParallelLinear"));
  EXPECT_NEAR(output.tflops.value_or(0), 629, 1);
  EXPECT_NEAR(down.tflops.value_or(0), 583, 1);
  EXPECT_EQ(down.bound, Bound::kCompute);
}

TEST(PublicRoofline, SlidingWindowLayersAreNotAveragedWithFullOnes) {
  SKIP_WITHOUT_DATA();
  const std::vector<Entry> attention = OfKind(AnalysedPublic("vllm_decode").roofline, Kind::kAttention);
  ASSERT_EQ(attention.size(), 2);
  EXPECT_EQ(attention[0].launches, 12);
  // 55,086 keys and values of 8 heads of 64 in two bytes are 113 MB, read in 47 us.
  EXPECT_NEAR(attention[0].tb_per_s.value_or(0), 2.41, 0.02);
  EXPECT_EQ(attention[1].tb_per_s, std::nullopt);
  EXPECT_THAT(attention[1].note, HasSubstr("sliding window"));
  const Entry experts = OfKind(AnalysedPublic("vllm_decode").roofline, Kind::kMoe).at(0);
  EXPECT_EQ(experts.launches, 24);
  EXPECT_EQ(experts.share_of_roof, std::nullopt);
}

TEST(GeneratedRoofline, GraphsAreMeasuredThroughTheirCapture) {
  synth::Options options{.layers = synth::Layers(3), .steps = synth::Steps(0, 2)};
  const roofline::Result without = Generated(options).roofline;
  EXPECT_TRUE(without.entries.empty());
  EXPECT_THAT(without.notes.at(0), HasSubstr("--enable-profile-cuda-graph"));

  options.capture_traces = true;
  const std::vector<Entry> gemms = OfKind(Generated(options).roofline, Kind::kGemm);
  ASSERT_EQ(gemms.size(), 5);
  for (const Entry& entry : gemms) {
    EXPECT_EQ(entry.m, 32);
    EXPECT_EQ(entry.launches, entry.n == 151936 ? 2 : 6);
    EXPECT_NEAR(entry.share_of_roof.value_or(0), 0.675, 0.19);
    EXPECT_NEAR(Share(entry.above_roof.value_or(0), entry.per_step), 1 - entry.share_of_roof.value_or(0), 0.001);
  }
}

TEST(GeneratedRoofline, WithoutShapesItNamesTheOption) {
  const roofline::Result result = Generated({.shapes = false, .layers = synth::Layers(2), .graph = false}).roofline;
  EXPECT_TRUE(result.entries.empty());
  EXPECT_THAT(result.notes.at(0), HasSubstr(R"("record_shapes": true)"));
}

TEST(GeneratedRoofline, ExpertsGiveOnlyWhatRoutingCannotChange) {
  synth::Options options{
      .layers = synth::Layers(2, {synth::LayerKind::kMoe}), .steps = synth::Steps(1, 1), .graph = false};
  options.steps[0].tokens = 16384;
  const std::vector<Entry> experts = OfKind(Generated(options).roofline, Kind::kMoe);
  ASSERT_EQ(experts.size(), 2);
  EXPECT_EQ(experts[0].launches, 2);
  EXPECT_EQ(experts[0].bound, Bound::kCompute);
  EXPECT_TRUE(experts[1].tflops);
  EXPECT_FALSE(experts[1].tb_per_s || experts[1].share_of_roof);

  options.tensor = options.expert = 2;
  const Entry spread = OfKind(Generated(options).roofline, Kind::kMoe).at(0);
  EXPECT_EQ(spread.tflops, std::nullopt);
  EXPECT_THAT(spread.note, HasSubstr("spread over ranks"));
}

TEST(Roofline, ReadsEachLayoutOfOperands) {
  struct Case {
    const char *op, *dims, *types, *data_type;
    double bytes;  // Of the operands.
  };
  const char* eights = R"(["c10::BFloat16","c10::Float8_e4m3fn","c10::Float8_e4m3fn","float"])";
  const double a = 16 * 4096, b = 4096 * 1024;
  const Case cases[] = {
      {"aten::linear", "[[2,8,4096],[1024,4096],[]]", kHalves, "bf16", 2 * (a + b)},
      {"aten::addmm", "[[1024],[16,4096],[4096,1024]]", kHalves, "bf16", 2 * (a + b)},
      {"_rocm_C::wvSplitK", "[[1024,4096],[16,4096]]", kHalves, "bf16", 2 * (a + b)},
      {"_C::cutlass_scaled_mm", "[[16,1024],[16,4096],[4096,1024],[1]]", eights, "fp8", a + b},
      {"vllm::fp8_gemm_nt_op", "[[16,4096],[16,32],[1024,4096]]",
       R"(["c10::Float8_e4m3fn","float","c10::Float8_e4m3fn"])", "fp8", a + b},
      {"trtllm::nvfp4_gemm", "[[16,2048],[1024,2048]]", R"(["unsigned char","unsigned char"])", "fp4", (a + b) / 2},
      {"_C::marlin_gemm", "[[16,4096],[],[256,2048],[1024],[32,1024]]",
       R"(["c10::Half","","int","c10::Half","c10::Half"])", "fp16/w4", 2 * a + b / 2 + 65536},
      {"_C::gptq_gemm", "[[16,4096],[512,1024],[32,128],[32,1024]]", R"(["c10::Half","int","int","c10::Half"])",
       "fp16/w4", 2 * a + b / 2 + 65536},
  };
  for (const Case& one : cases) {
    SCOPED_TRACE(one.op);
    const Entry entry = Find(Script().Call(one.op, one.dims, one.types, {{kProduct}}).Analyse().roofline, 1024, 4096);
    EXPECT_EQ(entry.m, 16);
    EXPECT_EQ(entry.data_type, one.data_type);
    EXPECT_DOUBLE_EQ(entry.tflops.value_or(0), 2 * 16 * b / 1e7);
    EXPECT_DOUBLE_EQ(entry.tb_per_s.value_or(0), (one.bytes + 2 * 16 * 1024) / 1e7);
  }
}

TEST(Roofline, HelpersBelongToTheirCallAndCallsInARowStayApart) {
  Script script;
  for (const char* kernel : {kProduct, kProduct, "nvjet_tst_64x8"}) {
    script.Call("aten::bmm", "[[4,16,4096],[4,4096,1024]]", kHalves,
                {{kernel, 20}, {"cublasLt::splitKreduce_kernel", 5}});
  }
  const Entry entry = Find(script.Analyse().roofline, 1024, 4096);
  EXPECT_EQ(entry.launches, 3);
  EXPECT_EQ(entry.batch, 4);
  EXPECT_EQ(entry.total, 75'000);
  EXPECT_DOUBLE_EQ(entry.tflops.value_or(0), 2.0 * 4 * 16 * 4096 * 1024 / 25e6);
}

TEST(Roofline, ArgumentsThatAreNotUnderstoodGiveNoFigures) {
  for (const char* dims : {"[[16,4096],[999,1024]]", "[[16,4096]]", "[[0,4096],[4096,1024]]", R"([["a"],[[1],[2]]])",
                           "7", "[[9000000000000000000,4096],[4096,9000000000000000000]]"}) {
    EXPECT_TRUE(Script().Call("aten::mm", dims, kHalves, {{kProduct}}).Analyse().roofline.entries.empty()) << dims;
  }
  const roofline::Result result =
      Script().Call("mine::gemm", "[[8,8],[8,8]]", kHalves, {{kProduct}}).Analyse().roofline;
  EXPECT_TRUE(result.entries.empty());
  EXPECT_THAT(result.notes.at(0), HasSubstr("mine::gemm"));
}

TEST(Roofline, AShareAboveTheRoofIsNotKnown) {
  const roofline::Result result =
      Script().Call("aten::mm", "[[16,4096],[4096,4096]]", kHalves, {{kProduct, 2}}).Analyse().roofline;
  const Json row = sections::ToJson(result).at(0);
  EXPECT_TRUE(row.at("share_of_roof").is_null());
  EXPECT_TRUE(row.at("above_roof_step_ns").is_null());
  render::Document document;
  sections::Append(document, result, 0.01);
  EXPECT_THAT(render::ToMarkdown(document), HasSubstr("faster than the peak rates allow"));
}

TEST(Roofline, AnUnknownGpuGivesRatesUntilTheUserAddsIt) {
  Script script("step[DECODE bs=16]", "Novel 9000");
  script.Call("aten::mm", "[[16,4096],[4096,4096]]", kHalves, {{kProduct, 20}});
  const roofline::Result unknown = script.Analyse().roofline;
  EXPECT_NEAR(unknown.entries.at(0).tb_per_s.value_or(0), 1.69, 0.01);
  EXPECT_EQ(unknown.entries.at(0).share_of_roof, std::nullopt);
  EXPECT_THAT(sections::NotesToJson(unknown).dump(), HasSubstr("--catalog"));

  const TemporaryFolder folder;
  const std::string file = folder.Write(
      "mine.toml", "[[gpu]]\nname = 'Novel'\nmatch = 'Novel'\nmemory_tb_per_s = 2.0\ntflops = { bf16 = 500 }\n");
  EXPECT_NEAR(script.Analyse(catalog::Catalog::Load({file})).roofline.entries.at(0).share_of_roof.value_or(0), 0.845,
              0.001);
}

TEST(Roofline, CausalAttentionDoesHalfTheWork) {
  const auto tflops = [](const std::string& causal) {
    return Script()
        .Call("aten::_scaled_dot_product_flash_attention", "[[2,8,1000,64],[2,8,1000,64],[2,8,1000,64],[],[]]", kHalves,
              {{"flash_fwd_kernel", 100}}, R"(["","","","0.",")" + causal + "\"]")
        .Analyse()
        .roofline.entries.at(0)
        .tflops;
  };
  EXPECT_NEAR(tflops("False").value_or(0), 40.96, 0.01);
  EXPECT_NEAR(tflops("True").value_or(0), 20.5, 0.01);
  EXPECT_EQ(tflops(""), std::nullopt);
}

TEST(Roofline, CachedAttentionNeedsTheStepsLengths) {
  const auto measure = [](const char* marker) {
    return Script(marker)
        .Call("_vllm_fa3_C::fwd", "[[8,32,128],[900,16,8,128],[900,16,8,128]]", kHalves, {{"flash_fwd_kernel", 20}})
        .Analyse()
        .roofline.entries.at(0);
  };
  const Entry detailed = measure("execute_8_context_0(sq0sk0sqsq0sqsk0)_generation_8(sq8sk8000sqsq8sqsk8000)");
  EXPECT_DOUBLE_EQ(detailed.tb_per_s.value_or(0), (8000 * 8 + 8 * 32) * 128 * 4 / 20e6);
  EXPECT_THAT(measure("execute_context_0(0)_generation_8(8)").note, HasSubstr("no KV lengths"));
}

}  // namespace
}  // namespace stepscope::test
