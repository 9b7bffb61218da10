#include <gmock/gmock.h>

#include <random>

#include "base/core/error.h"
#include "knowledge/llm/cost.h"
#include "tests/support/paths.h"

namespace stepscope::llm {
namespace {

using testing::DoubleNear;

Config PublicConfig(const std::string& name) {
  return ParseConfig(FindConfig(test::DataPath("model_configs/" + name)).value());
}

StepSize Decode(double batch, double context) { return {batch, batch, {}, Requests::Uniform(batch, 1, context)}; }

struct Totals {
  double weights = 0, even_weights = 0, cache = 0, state = 0, flops = 0;
};

Totals TotalsOf(const Config& config, const StepSize& size, const Shard& shard = {}) {
  Totals totals;
  for (const auto& [role, part] : CostOfStep(config, shard, size, {})) {
    (role == Role::kAttention ? totals.cache : IsMixer(role) ? totals.state : totals.weights) += part.strict.bytes;
    if (!IsMixer(role)) totals.even_weights += part.even.bytes;
    totals.flops += part.strict.total_flops();
  }
  return totals;
}

class PublicConfigs : public testing::Test {
  void SetUp() override { SKIP_WITHOUT_DATA(); }
};

TEST_F(PublicConfigs, DeepSeekOnEightRanks) {
  const Config config = PublicConfig("DeepSeek-R1");
  auto whole = CostOfStep(config, {}, Decode(1, 1), {});
  EXPECT_EQ(whole[Role::kQkv].strict.bytes + whole[Role::kAttentionOutput].strict.bytes, 61 * 187'105'280.0);
  EXPECT_EQ(whole[Role::kAttention].strict.bytes, 70'272);
  EXPECT_NEAR(DistinctExperts(config, 32), 163.31, 0.005);
  const Totals rank = TotalsOf(config, Decode(32, 4096), {8, 8, 8});
  EXPECT_NEAR(rank.even_weights, 55.29e9, 0.005e9);
  EXPECT_NEAR(rank.cache, 9.21e9, 0.005e9);
  EXPECT_NEAR((rank.even_weights + rank.cache) / 4.8e12, 13.44e-3, 0.005e-3);
}

TEST_F(PublicConfigs, HybridStateIsReadAndWritten) {
  const Totals one = TotalsOf(PublicConfig("Qwen3.5-27B"), Decode(1, 1));
  EXPECT_EQ(one.state, 2 * 150'994'944.0);
  EXPECT_EQ(one.cache, 65'536);
}

TEST_F(PublicConfigs, WeightsAddUpToThePublishedSizes) {
  const std::pair<const char*, double> sizes[] = {
      {"Meta-Llama-3.1-70B", 70.6e9}, {"Mixtral-8x7B-v0.1", 46.7e9},
      {"Qwen3-30B-A3B", 30.5e9},      {"Qwen3-8B", 8.2e9},
      {"Qwen3.5-397B-A17B", 397e9},   {"NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", 31.6e9}};
  for (const auto& [name, size] : sizes) {
    const Config config = PublicConfig(name);
    const double parameters = TotalsOf(config, Decode(1e5, 1)).even_weights / 2 + config.vocabulary * config.hidden;
    EXPECT_THAT(parameters, DoubleNear(size, size * 0.005)) << name;
  }
}

TEST_F(PublicConfigs, QuantisationLeavesOutWhatItLists) {
  auto parts = CostOfStep(PublicConfig("Qwen3-235B-A22B-NVFP4"), {}, Decode(1, 1), {});
  EXPECT_EQ(parts[Role::kExperts].strict.bytes, 94 * 8 * 3 * 4096 * 1536.0 * 9 / 16);
  EXPECT_EQ(parts[Role::kLmHead].strict.bytes, 151936 * 4096.0 * 2);
  EXPECT_EQ(PublicConfig("Qwen3-235B-A22B-NVFP4").quantization.cache().value().name, "fp8");
  parts = CostOfStep(PublicConfig("Qwen3-32B-FP8"), {}, Decode(1, 1), {});
  EXPECT_EQ(parts[Role::kDown].strict.bytes, 64 * 5120 * 25600.0);
  EXPECT_EQ(parts[Role::kLmHead].strict.bytes, 151936 * 5120.0 * 2);
}

TEST_F(PublicConfigs, SparseAttentionIsNotKnown) {
  auto parts = CostOfStep(PublicConfig("DeepSeek-V3.2"), {}, Decode(8, 8000), {});
  EXPECT_EQ(parts[Role::kAttention].unknown, Unknown::kArchitecture);
  EXPECT_GT(parts[Role::kExperts].strict.bytes, 0);
}

Json SmallModel(const Json& more = Json::object()) {
  Json config = {{"model_type", "llama"},    {"hidden_size", 1024},       {"num_hidden_layers", 2},
                 {"vocab_size", 1000},       {"num_attention_heads", 16}, {"num_key_value_heads", 2},
                 {"intermediate_size", 4096}};
  config.update(more);
  return config;
}

Config Parsed(const Json& config) { return ParseConfig({"config.json", config.dump()}); }

TEST(Quantization, BytesOfAWeight) {
  const std::pair<const char*, double> cases[] = {
      {R"({"quant_method":"awq","bits":4,"group_size":128})", 0.5 + 2.5 / 128},
      {R"({"quant_method":"gptq","bits":4,"group_size":-1})", 0.5},
      {R"({"quant_method":"modelopt","quant_algo":"FP8"})", 1},
      {R"({"quant_method":"compressed-tensors","config_groups":{"g":{"weights":{"num_bits":4,"type":"float","group_size":16}}}})",
       9.0 / 16},
      {R"({"quant_method":"quark","global_quant_config":{"weight":{"dtype":"fp4"}}})", 17.0 / 32},
      {R"({"quant_method":"fp8","ignored_layers":["model.language_model.layers.0.mlp.down_proj"]})", 1.5},
      {R"({"quant_method":"fp8","modules_to_not_convert":["model.layers.1*"]})", 1.5},
      {R"({"quant_method":"fp8","ignore":["re:.*down_proj$"]})", 2},
      {R"({"quant_method":"fp8","ignore":["mlp.down","layers.10"]})", 1}};
  for (const auto& [description, bytes] : cases) {
    auto parts =
        CostOfStep(Parsed(SmallModel({{"quantization_config", Json::parse(description)}})), {}, Decode(1, 1), {});
    EXPECT_EQ(parts[Role::kDown].strict.bytes, 2 * 1024 * 4096 * bytes) << description;
  }
  auto parts =
      CostOfStep(Parsed(SmallModel({{"quantization_config", {{"quant_method", "novel"}}}})), {}, Decode(1, 1), {});
  EXPECT_EQ(parts[Role::kDown].unknown, Unknown::kQuantization);
  EXPECT_EQ(parts[Role::kLmHead].strict.bytes, 1000 * 1024 * 2);
}

TEST(Cost, RanksDivideTheCacheOnlyByItsHeads) {
  const Config config = Parsed(SmallModel());
  const Totals whole = TotalsOf(config, Decode(4, 100)), eighth = TotalsOf(config, Decode(4, 100), {8, 8, 8});
  EXPECT_EQ(eighth.weights, whole.weights / 8);
  EXPECT_EQ(eighth.flops, whole.flops / 8);
  EXPECT_EQ(eighth.cache, whole.cache / 2);
}

TEST(Cost, AWindowLimitsPairsUnlessItIsOff) {
  const StepSize prompt{1, 10, Requests::Uniform(1, 10, 10)};
  const auto pairs = [&](const Json& more) {
    return CostOfStep(Parsed(SmallModel(more)), {}, prompt, {})[Role::kAttention].strict.total_flops() / (2 * 4 * 1024);
  };
  EXPECT_EQ(pairs({{"sliding_window", 4}}), 1 + 2 + 3 + 7 * 4);
  EXPECT_EQ(pairs({{"sliding_window", 4}, {"use_sliding_window", false}}), 55);
}

TEST(Config, AnyValueInAnyKeyGivesFiniteCostsOrAnError) {
  const Json values =
      Json::parse(R"([null, -1, 0, 0.5, 3, 1e30, "x", "M*E-?", true, [], [7], {}, {"quant_method": 3}])");
  const char* keys[] = {"hidden_size",
                        "num_hidden_layers",
                        "num_attention_heads",
                        "num_key_value_heads",
                        "num_experts",
                        "num_experts_per_tok",
                        "layer_types",
                        "sliding_window",
                        "kv_lora_rank",
                        "text_config",
                        "mlp_only_layers",
                        "full_attention_interval",
                        "hybrid_override_pattern",
                        "quantization_config",
                        "decoder_sparse_step"};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  int parsed = 0;
  for (int round = 0; round < 2000; ++round) {
    Json config = SmallModel();
    for (int change = 0; change < 4; ++change)
      config[keys[random() % std::size(keys)]] = values[random() % values.size()];
    try {
      const Totals totals = TotalsOf(Parsed(config), Decode(3, 50), {4, 4, 4});
      const double all = totals.weights + totals.even_weights + totals.cache + totals.state + totals.flops;
      ASSERT_TRUE(std::isfinite(all) && all >= 0) << config;
      ++parsed;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("config.json"));
    }
  }
  EXPECT_GT(parsed, 500);
}

}  // namespace
}  // namespace stepscope::llm
