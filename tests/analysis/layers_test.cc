#include "report/sections/explain_sections.h"
#include "tests/analysis/timelines.h"

namespace stepscope::test {
namespace {

using catalog::Category;
using layers::Method;
using synth::LayerKind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Launches = std::vector<Script::Launch>;

std::vector<int> SlowLayers(const layers::StageLayers& stage) {
  std::vector<int> slow;
  slow.reserve(stage.outliers.size());
  for (const layers::Outlier& outlier : stage.outliers) slow.push_back(outlier.layer);
  return slow;
}

TEST(PublicLayers, CountsAreTheModels) {
  SKIP_WITHOUT_DATA();
  const std::pair<const char*, int> expected[] = {
      {"sglang_decode", 36},  {"sglang_prefill", 36},    {"vllm_b200", 36},
      {"vllm_decode", 24},    {"vllm_piecewise", 24},    {"vllm_rtx3090_a", 24},
      {"vllm_rtx3090_b", 24}, {"transformers_h100", 24}, {"transformers_mi300", 24}};
  for (const auto& [name, count] : expected) {
    const layers::Result& result = AnalysedPublic(name).layers;
    EXPECT_EQ(result.count, count) << name;
    ASSERT_THAT(result.stages, Not(IsEmpty())) << name;
    for (const layers::StageLayers& stage : result.stages) {
      EXPECT_EQ(stage.layers.size(), count) << name;
      EXPECT_EQ(stage.outliers.size(), std::string_view(name) == "sglang_decode" ? 1 : 0) << name;
    }
  }
}

TEST(PublicLayers, AreNotInventedForOtherModels) {
  SKIP_WITHOUT_DATA();
  for (const char* name : {"alexnet", "nccl", "nvidia_graphs", "gpu_only", "cpu_only"}) {
    EXPECT_EQ(AnalysedPublic(name).layers.count, std::nullopt) << name;
    EXPECT_NE(AnalysedPublic(name).layers.reason, "") << name;
  }
}

TEST(PublicLayers, SlowGemmOfLayerSevenIsFoundWithAndWithoutTheCapture) {
  SKIP_WITHOUT_DATA();
  const TemporaryFolder folder;
  std::filesystem::copy(DataPath("traces/sglang_decode/sglang_Qwen3-8B_decode.json.gz"), folder.path());
  const layers::StageLayers bare = AnalysedPath(folder.path()).layers.stages.at(0);
  const layers::StageLayers& mapped = AnalysedPublic("sglang_decode").layers.stages.at(0);
  EXPECT_EQ(bare.method, Method::kSequence);
  EXPECT_EQ(mapped.method, Method::kModules);
  for (const layers::StageLayers* stage : {&bare, &mapped}) {
    ASSERT_THAT(SlowLayers(*stage), ElementsAre(7));
    EXPECT_NEAR(stage->outliers[0].ratio, 1.51, 0.02);
    EXPECT_NEAR(stage->outliers[0].kernel.time, 149'000, 1000);
    ASSERT_EQ(stage->kinds.size(), 1);
    EXPECT_EQ(stage->kinds[0].kernels.size(), 15);
    EXPECT_NEAR(stage->kinds[0].time, 250'000, 2000);
  }
  EXPECT_EQ(mapped.outliers[0].kernel.module, "Qwen3Attention/QKVParallelLinear");
  ASSERT_EQ(bare.layers.size(), 36);
  for (std::size_t i = 0; i < 36; ++i) EXPECT_EQ(bare.layers[i].time, mapped.layers[i].time) << i;
}

TEST(PublicLayers, SlidingAndFullAttentionAreTwoKinds) {
  SKIP_WITHOUT_DATA();
  // In the second trace both run the same kernel.
  for (const char* name : {"vllm_decode", "vllm_piecewise"}) {
    const std::vector<layers::Kind>& kinds = AnalysedPublic(name).layers.stages.at(0).kinds;
    ASSERT_EQ(kinds.size(), 2) << name;
    EXPECT_EQ(kinds[1].name, "longer attention + MoE");
    EXPECT_THAT(kinds[1].layers, ElementsAre(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23));
    EXPECT_EQ(kinds[1].kernels.front().category, Category::kNorm);
  }
}

// Each case runs with module frames and with nothing but kernel names.
void ExpectRecovered(synth::Options options, int slow, std::size_t kinds) {
  options.slow_layers = {{slow, 1.3}};
  for (const bool stacks : {true, false}) {
    SCOPED_TRACE(stacks ? "with stacks" : "without stacks");
    options.stacks = options.shapes = stacks;
    const layers::Result result = Generated(options).layers;
    ASSERT_EQ(result.count, options.layers.size());
    ASSERT_THAT(result.stages, Not(IsEmpty()));
    for (const layers::StageLayers& stage : result.stages) {
      SCOPED_TRACE(EnumName(stage.stage));
      EXPECT_EQ(stage.layers.size(), options.layers.size());
      EXPECT_EQ(stage.kinds.size(), kinds);
      ASSERT_THAT(SlowLayers(stage), ElementsAre(slow));
      EXPECT_NEAR(stage.outliers[0].ratio, 1.3, 0.05);
      EXPECT_EQ(stage.outliers[0].slow_passes, stage.passes);
    }
  }
}

TEST(GeneratedLayers, EveryEngineAndPlace) {
  using enum synth::Engine;
  int slow = 0;
  for (const synth::Engine engine : {kSglang, kVllm, kTrtllm, kTokenspeed, kFlashrec}) {
    SCOPED_TRACE(slow);
    ExpectRecovered({.engine = engine, .layers = synth::Layers(5), .steps = synth::Steps(1, 2)}, slow++, 1);
  }
}

TEST(GeneratedLayers, HybridOfLinearAndFullAttention) {
  constexpr LayerKind kLinear = LayerKind::kLinearAttention;
  ExpectRecovered({.layers = synth::Layers(12, {kLinear, kLinear, kLinear, LayerKind::kMoe})}, 7, 2);
}

TEST(GeneratedLayers, DenseBeforeMoeWithASideStream) {
  synth::Options options{.layers = synth::Layers(8, {LayerKind::kMoe}), .side_stream = true, .split_add_norm = true};
  options.layers[0] = options.layers[1] = LayerKind::kDense;
  ExpectRecovered(options, 7, 2);
}

TEST(GeneratedLayers, DraftPassesAreNotLayers) {
  const synth::Step step{.stage = synth::Stage::kSpeculative};
  ExpectRecovered({.layers = synth::Layers(6), .steps = {step, step}}, 2, 1);
  ExpectRecovered({.layers = synth::Layers(4), .steps = {step, step}, .graph = false}, 0, 1);
}

TEST(GeneratedLayers, WithoutMarkersOnRocm) {
  ExpectRecovered({.vendor = synth::Vendor::kRocm, .markers = false, .layers = synth::Layers(6), .graph = false}, 3, 1);
}

TEST(GeneratedLayers, EachPipelineStageCountsItsOwn) {
  const auto run = ReadGenerated({.stacks = false, .layers = synth::Layers(8), .pipeline = 2}, Analyser());
  ASSERT_EQ(run.traces.size(), 2);
  for (const auto& [identity, rank] : run.traces) {
    EXPECT_EQ(rank.layers.count, 4);
    ASSERT_THAT(rank.layers.stages, Not(IsEmpty()));
    for (const layers::StageLayers& stage : rank.layers.stages) {
      EXPECT_THAT(SlowLayers(stage), IsEmpty());
      EXPECT_NEAR(Share(stage.layers.back().time, stage.kinds[0].time), 1, 0.05);
    }
  }
}

TEST(GeneratedLayers, WaitingInACollectiveIsNotASlowLayer) {
  const synth::Options options{.layers = synth::Layers(6),
                               .steps = synth::Steps(0, 3),
                               .graph = false,
                               .tensor = 2,
                               .host_stalls = {{.rank = 1, .layer = 3}}};
  const layers::StageLayers waiting = Generated(options).layers.stages.at(0);
  EXPECT_GT(waiting.layers.at(3).time, 2 * waiting.layers.at(2).time);
  EXPECT_THAT(SlowLayers(waiting), IsEmpty());
}

TEST(GeneratedLayers, ASlowStepMakesNoSlowLayer) {
  const layers::Result result = Generated({.layers = synth::Layers(6), .noise = 0.1, .slow_steps = {{2, 3}}}).layers;
  ASSERT_EQ(result.stages.size(), 2);
  for (const layers::StageLayers& stage : result.stages) EXPECT_THAT(SlowLayers(stage), IsEmpty());
}

constexpr const char *kNorm = "rms_norm_kernel", *kAddNorm = "fused_add_rms_norm_kernel", *kGemm = "nvjet_tst_64x8",
                     *kAttention = "flash_fwd_kernel", *kAct = "act_and_mul_kernel", *kRope = "rotary_embedding_kernel",
                     *kEmbed = "indexSelectLargeIndex", *kSample = "TopKTopPSamplingFromProbKernel",
                     *kMetadata = "flash::prepare_varlen_num_blocks_kernel";

// `layer` gives each layer's launches.
template <typename Layer>
Script Model(int count, Layer layer, Script script = Script()) {
  script.Run({{kMetadata}, {kEmbed}});
  for (int i = 0; i < count; ++i) script.Run(layer(i));
  return script.Run({{kAddNorm}, {"nvjet_tst_256x8", 300}, {kSample}});
}

Launches PlainLayer(const char* attention, double micros = 10) {
  return {{kAddNorm}, {kGemm}, {attention, micros}, {kGemm}, {kAddNorm}, {kGemm}, {kAct}, {kGemm}};
}

void ExpectEvenLayers(const Script& script, int count, int kernels) {
  const layers::Result result = script.Analyse().layers;
  ASSERT_EQ(result.count, count);
  ASSERT_EQ(result.stages.at(0).layers.size(), count);
  for (const layers::Layer& layer : result.stages.at(0).layers) EXPECT_EQ(layer.time, kernels * 10'000);
}

TEST(LayersBySequence, NormsAndProductsInsideSparseLatentAttention) {
  const auto layer = [](int) -> Launches {
    return {{kAddNorm},
            {kGemm},
            {kNorm},
            {kNorm},
            {kGemm},
            {kRope},
            {"sm90_fp8_paged_mqa_logits"},
            {"at::native::sbtopk::gatherTopK"},
            {kGemm},
            {"flash_fwd_mla_kernel"},
            {"flash_fwd_mla_combine_kernel"},
            {kGemm},
            {kGemm},
            {kAddNorm},
            {kGemm},
            {"at::native::sbtopk::gatherTopK"},
            {"fused_moe_kernel"},
            {kAct},
            {"fused_moe_kernel"}};
  };
  ExpectEvenLayers(Model(7, layer), 7, 19);
  // A second pass in the step, as of a draft, starts with attention's metadata.
  ExpectEvenLayers(Model(1, layer, Model(7, layer)), 7, 19);
}

TEST(LayersBySequence, ANormAfterEachBlockBelongsToThatBlock) {
  const auto layer = [](int) -> Launches {
    return {{kAddNorm}, {kGemm}, {kAttention}, {kGemm}, {kNorm}, {kAddNorm}, {kGemm}, {kAct}, {kGemm}, {kNorm}};
  };
  const layers::Kind kind = Model(5, layer).Analyse().layers.stages.at(0).kinds.at(0);
  EXPECT_EQ(kind.kernels.front().name, kAddNorm);
  ExpectEvenLayers(Model(5, layer), 5, 10);
}

TEST(LayersBySequence, ANormInsideACollectiveStartsALayer) {
  const auto layer = [](int) -> Launches {
    return {{"allreduce_fusion_kernel_oneshot_lamport"}, {kGemm}, {kAttention}, {kGemm},
            {"allreduce_fusion_kernel_oneshot_lamport"}, {kGemm}, {kAct},       {kGemm}};
  };
  ExpectEvenLayers(Model(5, layer), 5, 8);
}

TEST(LayersBySequence, TheUsersCatalogueCanSayWhichCollectiveIncludesANorm) {
  const auto layer = [](int) -> Launches {
    return {{"acme_all_reduce"}, {kGemm}, {kAttention}, {kGemm}, {"acme_all_reduce"}, {kGemm}, {kAct}, {kGemm}};
  };
  const auto first_kernel = [&](const std::string& text) {
    const TemporaryFolder folder;
    const catalog::Catalog catalog = catalog::Catalog::Load({folder.Write("mine.toml", text)});
    const layers::Result result = Model(5, layer).Analyse(catalog).layers;
    return result.stages.empty() ? "" : result.stages[0].kinds.at(0).kernels.at(0).name;
  };
  EXPECT_NE(first_kernel(""), "acme_all_reduce");
  EXPECT_EQ(first_kernel("role.includes_norm = { name = '^acme_all_reduce' }"), "acme_all_reduce");
}

TEST(LayersBySequence, AnUnknownMixerIsRecognisedByItsPlace) {
  ExpectEvenLayers(Model(6, [](int) { return PlainLayer("novel"); }), 6, 8);
  ExpectEvenLayers(Model(12, [](int i) { return PlainLayer(i % 4 == 3 ? kAttention : "novel"); }), 12, 8);
  ExpectEvenLayers(Model(12, [](int i) { return PlainLayer(i % 2 == 1 ? kAttention : "novel"); }), 12, 8);
}

TEST(LayersBySequence, AnImageEncoderIsNotPartOfTheModel) {
  Script script;
  for (int i = 0; i < 9; ++i)
    script.Run({{"layer_norm_kernel", 1},
                {kGemm, 1},
                {kAttention, 1},
                {kGemm, 1},
                {"layer_norm_kernel", 1},
                {kGemm, 1},
                {"gelu_kernel", 1},
                {kGemm, 1}});
  ExpectEvenLayers(Model(
                       6, [](int) { return PlainLayer(kAttention); }, script),
                   6, 8);
}

TEST(LayersBySequence, EverySixthLayerAttendingLongerIsAKindAndNoOutlier) {
  const auto layer = [](int i) { return PlainLayer(kAttention, i % 6 == 5 ? 90 : i == 8 ? 60 : 10); };
  const layers::StageLayers stage = Model(24, layer).Analyse().layers.stages.at(0);
  ASSERT_EQ(stage.kinds.size(), 2);
  EXPECT_THAT(stage.kinds[1].layers, ElementsAre(5, 11, 17, 23));
  ASSERT_THAT(SlowLayers(stage), ElementsAre(8));
  EXPECT_EQ(stage.outliers[0].kernel.name, kAttention);
  EXPECT_EQ(stage.outliers[0].excess, 50'000);
}

TEST(LayersBySequence, EachSlowLayerIsSetAgainstAllOthers) {
  const double micros[] = {10, 11, 90, 12, 13, 14, 70, 15};
  const auto layer = [&](int i) { return PlainLayer(kAttention, micros[i]); };
  const layers::StageLayers stage = Model(8, layer).Analyse().layers.stages.at(0);
  ASSERT_THAT(SlowLayers(stage), ElementsAre(2, 6));
  for (const layers::Outlier& outlier : stage.outliers) {
    EXPECT_EQ(outlier.kernel.time, micros[outlier.layer] * 1000);
    EXPECT_EQ(outlier.kernel_typical, 13'000);  // With its own, the median would be 13.5 us.
  }
}

TEST(LayersBySequence, RepeatedGemmsAloneAreNoLayers) {
  Script script;
  for (int i = 0; i < 20; ++i) script.Run({{kGemm}, {kAct}, {kGemm}, {"novel"}});
  const layers::Result result = script.Analyse().layers;
  EXPECT_EQ(result.count, std::nullopt);
  EXPECT_THAT(result.reason, HasSubstr("with_stack"));
  EXPECT_TRUE(sections::ToJson(result).at("count").is_null());
}

TEST(LayersReport, ListsASlowLayerOnceAndNamesItsKernel) {
  const layers::Result result = Generated({.layers = synth::Layers(6), .slow_layers = {{4, 2}}}).layers;
  const Json json = sections::ToJson(result);
  EXPECT_EQ(json["count"], 6);
  ASSERT_EQ(json["outliers"].size(), 1);
  EXPECT_EQ(json["outliers"][0]["layer"], 4);
  EXPECT_NEAR(json["outliers"][0]["ratio"].get<double>(), 2, 0.05);
  EXPECT_EQ(json["stages"][1]["layers"].size(), 6);
  render::Document document;
  sections::Append(document, result, 0.01);
  EXPECT_THAT(render::ToMarkdown(document), HasSubstr("in Qwen2MLP/MergedColumnParallelLinear"));
}

}  // namespace
}  // namespace stepscope::test
