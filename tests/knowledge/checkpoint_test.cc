#include "knowledge/llm/checkpoint.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "base/core/error.h"
#include "base/core/files.h"
#include "knowledge/llm/cost.h"
#include "knowledge/llm/safetensors.h"
#include "knowledge/llm/weights.h"
#include "tests/support/paths.h"

namespace stepscope::llm {
namespace {

using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

std::string LittleEndian(std::uint64_t value, int width = 8) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

Tensor Stored(const std::string& name, const std::vector<double>& shape, const std::string& type = "bf16") {
  const std::map<std::string, double> widths = {{"bf16", 2}, {"f16", 2}, {"f32", 4}, {"i32", 4}, {"q8_0", 34.0 / 32}};
  Tensor tensor{name, type, shape};
  tensor.bytes = tensor.elements() * (widths.contains(type) ? widths.at(type) : 1);
  return tensor;
}

// These write only the header, which is all that may be read.
std::string SafetensorsFile(const Tensors& tensors) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  const auto whole = [](double value) { return static_cast<std::uint64_t>(value); };
  double end = 0;
  for (const Tensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type},
                           {"shape", JsonArray(tensor.shape, whole)},
                           {"data_offsets", {whole(end), whole(end + tensor.bytes)}}};
    end += tensor.bytes;
  }
  return LittleEndian(header.dump().size()) + header.dump();
}

std::string GgufFile(const std::string& architecture, const std::map<std::string, int>& keys, const Tensors& tensors) {
  const auto text = [](const std::string& value) { return LittleEndian(value.size()) + value; };
  std::string file = "GGUF" + LittleEndian(3, 4) + LittleEndian(tensors.size()) + LittleEndian(keys.size() + 2);
  file += text("general.architecture") + LittleEndian(8, 4) + text(architecture);
  file +=
      text("tokenizer.ggml.tokens") + LittleEndian(9, 4) + LittleEndian(8, 4) + LittleEndian(2) + text("a") + text("");
  for (const auto& [key, value] : keys)
    file += text(key.starts_with('.') ? architecture + key : key) + LittleEndian(4, 4) + LittleEndian(value, 4);
  for (const Tensor& tensor : tensors) {
    file += text(tensor.name) + LittleEndian(tensor.shape.size(), 4);
    for (std::size_t i = tensor.shape.size(); i-- > 0;)
      file += LittleEndian(static_cast<std::uint64_t>(tensor.shape[i]));
    file += LittleEndian(tensor.type == "q8_0" ? 8 : tensor.type == "f32" ? 0 : 999, 4) + LittleEndian(0);
  }
  return file;
}

Tensors operator+(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

constexpr double kQkvWeights = 256 * 512, kMlpMatrix = 256 * 1024, kHeadWeights = 256 * 1000;

Tensors AttentionTensors(const std::string& layer = "model.layers.0.") {
  return {Stored(layer + "self_attn.q_proj.weight", {256, 256}), Stored(layer + "self_attn.q_proj.bias", {256}),
          Stored(layer + "self_attn.k_proj.weight", {128, 256}), Stored(layer + "self_attn.v_proj.weight", {128, 256}),
          Stored(layer + "self_attn.o_proj.weight", {256, 256}), Stored(layer + "input_layernorm.weight", {256})};
}

Tensors MlpTensors(const std::string& type = "bf16") {
  return {Stored("model.layers.0.mlp.gate_proj.weight", {1024, 256}, type),
          Stored("model.layers.0.mlp.up_proj.weight", {1024, 256}, type),
          Stored("model.layers.0.mlp.down_proj.weight", {256, 1024}, type)};
}

Tensors EmbeddingTensors() { return {Stored("model.embed_tokens.weight", {1000, 256})}; }
Tensors DenseTensors() { return AttentionTensors() + MlpTensors() + EmbeddingTensors(); }

class Checkpoints : public testing::Test {
 protected:
  void WriteConfig(const Json& changes = Json::object()) {
    Json config = {{"model_type", "llama"},    {"hidden_size", 256},       {"num_hidden_layers", 1},
                   {"num_attention_heads", 4}, {"num_key_value_heads", 2}, {"intermediate_size", 1024},
                   {"vocab_size", 1000}};
    config.update(changes);
    folder_.Write("config.json", config.dump());
  }
  Config Read(const std::string& name = "") const { return ParseConfig(FindConfig(folder_.path() / name).value()); }
  Config Model(const Tensors& tensors, const Json& changes = Json::object()) {
    WriteConfig(changes);
    folder_.Write("model.safetensors", SafetensorsFile(tensors));
    return Read();
  }
  static std::map<Role, PartCost> Cost(const Config& config, const Shard& shard = {}, double batch = 1) {
    return CostOfStep(config, shard, {batch, batch, {}, Requests::Uniform(batch, 1, 100)}, {});
  }
  static double Bytes(const Config& config, Role role) { return Cost(config).at(role).strict.bytes; }

  test::TemporaryFolder folder_;
};

TEST_F(Checkpoints, AgreeWithTheFormulasOnAnOrdinaryModel) {
  const Config stored = Model(DenseTensors());
  ASSERT_TRUE(stored.weights->is_whole);
  Config formulas = stored;
  formulas.weights = nullptr;
  for (const Shard& shard : {Shard{}, Shard{2, 2, 2}}) {
    ASSERT_EQ(Cost(stored, shard, 3).size(), Cost(formulas, shard, 3).size());
    for (const auto& [role, part] : Cost(formulas, shard, 3)) {
      EXPECT_EQ(Cost(stored, shard, 3).at(role).strict.bytes, part.strict.bytes) << EnumName(role);
      EXPECT_EQ(Cost(stored, shard, 3).at(role).strict.flops, part.strict.flops) << EnumName(role);
    }
  }
}

TEST_F(Checkpoints, CorrectAConfigThatTheFormulasMisread) {
  const Config config = Model(DenseTensors(), {{"model_type", "new"}, {"intermediate_size", 4096}, {"vocab_size", 9}});
  EXPECT_EQ(Bytes(config, Role::kGateUp), 2 * 2 * kMlpMatrix);
  EXPECT_EQ(Bytes(config, Role::kLmHead), 2 * kHeadWeights);
  EXPECT_THAT(config.weights->description, HasSubstr("from the safetensors headers"));
}

TEST_F(Checkpoints, LeaveOutWhatADecodeStepDoesNotRead) {
  const Config config =
      Model(DenseTensors() + AttentionTensors("model.layers.1.") + AttentionTensors("mtp.layers.0.") +
            AttentionTensors("model.vision_tower.encoder.layers.0.") + Tensors{Stored("lm_head.weight", {1000, 256})});
  EXPECT_TRUE(config.weights->is_whole);
  EXPECT_EQ(Bytes(config, Role::kQkv), 2 * kQkvWeights);
  EXPECT_EQ(Bytes(config, Role::kLmHead), 2 * kHeadWeights);
}

TEST_F(Checkpoints, NameTensorsWithoutARole) {
  const Config config = Model(AttentionTensors() + EmbeddingTensors() +
                                  Tensors{Stored("model.layers.0.mlp.pool.7.up_proj.weight", {1000, 500}),
                                          Stored("model.layers.0.mlp.down_proj.weight", {8, 250, 250})},
                              {{"model_type", "new"}});
  EXPECT_FALSE(config.weights->is_whole);
  EXPECT_THAT(config.weights->description, HasSubstr("whose role is not known: mlp.down_proj, mlp.pool.7.up_proj."));
  EXPECT_NE(Cost(config).at(Role::kGateUp).unknown, Unknown::kNothing);
  EXPECT_NE(Cost(config).at(Role::kDown).unknown, Unknown::kNothing);
}

TEST_F(Checkpoints, CountPackedWeightsWithTheirScales) {
  const std::string down = "model.layers.0.mlp.down_proj.";
  const struct {
    Tensors tensors;
    Json quantization;
    std::string format;
    double bytes;
  } cases[] = {
      {{Stored(down + "qweight", {128, 256}, "i32"), Stored(down + "scales", {8, 256}, "f16"),
        Stored(down + "qzeros", {8, 32}, "i32"), Stored(down + "g_idx", {1024}, "i32")},
       {{"quant_method", "gptq"}, {"bits", 4}, {"group_size", 128}},
       "int4",
       kMlpMatrix * (0.5 + 2.5 / 128)},
      {{Stored(down + "weight", {256, 512}, "u8"), Stored(down + "weight_scale", {256, 64}, "f8_e4m3"),
        Stored(down + "weight_scale_2", {}, "f32"), Stored(down + "input_scale", {}, "f32")},
       {{"quant_method", "new"}},
       "nvfp4",
       kMlpMatrix * 9 / 16 + 4},
      {{Stored(down + "weight", {256, 512}, "i8"), Stored(down + "scale", {256, 32}, "f8_e8m0")},
       {{"quant_method", "fp8"}},
       "mxfp4",
       kMlpMatrix * 17 / 32},
      {{Stored(down + "weight", {256, 1024}, "f8_e4m3"), Stored(down + "weight_scale_inv", {2, 8}, "f32")},
       {{"quant_method", "fp8"}},
       "fp8",
       kMlpMatrix + 64},
  };
  for (const auto& each : cases) {
    const auto cost = Cost(Model(AttentionTensors() + each.tensors, {{"quantization_config", each.quantization}}));
    EXPECT_DOUBLE_EQ(cost.at(Role::kDown).formats.at(each.format), each.bytes);
    EXPECT_DOUBLE_EQ(cost.at(Role::kDown).strict.total_flops(), 2 * kMlpMatrix) << each.format;
    EXPECT_EQ(cost.at(Role::kQkv).strict.bytes, 2 * kQkvWeights) << each.format;
  }
}

TEST_F(Checkpoints, FollowAServerThatCastsOrQuantises) {
  Config config = Model(AttentionTensors() + MlpTensors("f32") + EmbeddingTensors());
  EXPECT_EQ(Bytes(config, Role::kDown), 2 * kMlpMatrix);
  config.plain = *FormatNamed("float32");
  EXPECT_EQ(Bytes(config, Role::kQkv), 4 * kQkvWeights);
  config.quantization = Quantization(Json{{"quant_method", "fp8"}});
  EXPECT_EQ(Bytes(config, Role::kDown), kMlpMatrix);
  EXPECT_EQ(Bytes(config, Role::kLmHead), 4 * kHeadWeights);
  config.quantization = Quantization(Json{{"quant_method", "new"}});
  EXPECT_EQ(Cost(config).at(Role::kDown).unknown, Unknown::kQuantization);

  config = Model(AttentionTensors() + MlpTensors("f8_e4m3"), {{"quantization_config", {{"quant_method", "fp8"}}}});
  config.asked_quantization = "fp8";
  EXPECT_EQ(Bytes(config, Role::kDown), kMlpMatrix);
  config.asked_quantization = "mxfp4";
  EXPECT_EQ(Cost(config).at(Role::kDown).unknown, Unknown::kQuantization);
}

TEST_F(Checkpoints, ReadOnlyTheExpertsThatATokenUses) {
  Tensors apart;
  for (int expert = 0; expert < 8; ++expert)
    apart.push_back(Stored(fmt::format("model.layers.0.block_sparse_moe.experts.{}.w2.weight", expert), {256, 64}));
  const Tensors stacked = {Stored("model.layers.0.mlp.experts.down_proj", {8, 64, 256}),
                           Stored("model.layers.0.mlp.experts.down_proj_bias", {8, 256})};
  for (const Tensors& experts : {apart, stacked}) {
    const Config config = Model(AttentionTensors() + experts, {{"num_experts", 8}, {"num_experts_per_tok", 2}});
    EXPECT_EQ(Bytes(config, Role::kExperts), 2 * 2 * 256 * 64);
    EXPECT_NEAR(Cost(config, {}, 1000).at(Role::kExperts).even.bytes, 8 * 2 * 256 * 64, 1);
    EXPECT_NE(Cost(Model(AttentionTensors() + experts)).at(Role::kExperts).unknown, Unknown::kNothing);
  }
}

TEST_F(Checkpoints, CountOneCopyOfAShardedModel) {
  WriteConfig({{"intermediate_size", 1}});
  folder_.Write("model-00001-of-00002.safetensors", SafetensorsFile(AttentionTensors()));
  folder_.Write("model-00002-of-00002.safetensors", SafetensorsFile(MlpTensors()));
  folder_.Write("consolidated.safetensors", SafetensorsFile({Stored("layers.0.feed_forward.w2.weight", {256, 1024})}));
  folder_.Write("adapter_model.safetensors", SafetensorsFile(MlpTensors()));
  EXPECT_EQ(Bytes(Read(), Role::kDown), 2 * kMlpMatrix);
  folder_.Write("old.safetensors", SafetensorsFile(MlpTensors()));
  EXPECT_THAT(Read().weights->description, HasSubstr("repeats the tensor"));
  folder_.Write("model.safetensors.index.json",
                R"({"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "old.safetensors"}})");
  EXPECT_EQ(Bytes(Read(), Role::kDown), 2 * kMlpMatrix);
}

TEST_F(Checkpoints, AreNotUsedInPart) {
  const auto expect_formulas = [&](const std::string& reason) {
    const Config config = Read();
    EXPECT_THAT(config.weights->description, testing::AllOf(HasSubstr("come from the config"), HasSubstr(reason)));
    EXPECT_EQ(Bytes(config, Role::kDown), 2 * kMlpMatrix * static_cast<double>(config.layers.size()));
  };
  WriteConfig();
  folder_.Write("model-00001-of-00002.safetensors", SafetensorsFile(AttentionTensors()));
  expect_formulas("model-00002-of-00002.safetensors is missing");
  folder_.Write("model-00002-of-00002.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
  expect_formulas("git lfs pull");
  folder_.Write("model-00002-of-00002.safetensors", SafetensorsFile(MlpTensors()).substr(0, 50));
  expect_formulas("ends within its header");
  folder_.Write("model-00002-of-00002.safetensors", SafetensorsFile({Stored("model.embed_tokens.weight", {9, 64})}));
  expect_formulas("hidden size is 256");
  WriteConfig({{"num_hidden_layers", 2}});
  expect_formulas("for 1 of the config's 2 layers");
  folder_.Write("model.safetensors.index.json", R"({"weight_map": {"a": "../other.safetensors"}})");
  expect_formulas("in its own folder");
}

TEST_F(Checkpoints, GiveTheSameSizesFromTheirSummary) {
  Model(DenseTensors(), {{"intermediate_size", 1}});
  const test::TemporaryFolder profile;
  StoreConfig(*FindConfig(folder_.path()), profile.path());
  const auto stored = [&] { return ParseConfig(*FindConfig(profile.path() / kConfigFile)); };
  EXPECT_EQ(Bytes(stored(), Role::kDown), 2 * kMlpMatrix);
  WriteFileAtomically(profile.path() / kTensorsFile, R"({"schema": "stepscope.tensors/2"})");
  EXPECT_THAT(stored().weights->description, HasSubstr("newer Stepscope"));
}

std::map<std::string, int> GgufKeys(int parts = 1) {
  return {{".block_count", 1},          {".embedding_length", 256},      {".feed_forward_length", 1024},
          {".attention.head_count", 4}, {".attention.head_count_kv", 2}, {".vocab_size", 1000},
          {"general.file_type", 7},     {"split.count", parts}};
}

TEST_F(Checkpoints, ASplitGgufGivesTheConfigToo) {
  WriteConfig({{"hidden_size", 512}});
  folder_.Write("mmproj-f16.gguf", "");
  folder_.Write("m-00001-of-00002.gguf",
                GgufFile("llama", GgufKeys(2), {Stored("token_embd.weight", {1000, 256}, "q8_0")}));
  EXPECT_THAT(Read().weights->description, HasSubstr("m-00002-of-00002.gguf is missing"));
  EXPECT_EQ(Bytes(Read(), Role::kDown), kMlpMatrix * 34 / 32);
  folder_.Write("m-00002-of-00002.gguf", GgufFile("", {}, {Stored("blk.0.ffn_down.weight", {256, 1024}, "f32")}));
  for (const char* name : {"", "m-00002-of-00002.gguf"}) {
    EXPECT_EQ(Bytes(Read(name), Role::kDown), 4 * kMlpMatrix);
    EXPECT_EQ(Bytes(Read(name), Role::kLmHead), kHeadWeights * 34 / 32);
    EXPECT_EQ(Bytes(Read(name), Role::kAttention), 100 * 2 * 128 * 2);
  }
  folder_.Write("other.gguf", GgufFile("new", GgufKeys(), {Stored("blk.0.attn_q.weight", {256, 256}, "q8_0")}));
  EXPECT_THROW(Read(), InputError);
  EXPECT_EQ(Bytes(Read("other.gguf"), Role::kQkv), 256 * 256 * 34 / 32);
  EXPECT_EQ(Cost(Read("other.gguf")).at(Role::kAttention).unknown, Unknown::kArchitecture);
  folder_.Write("other.gguf", GgufFile("llama", GgufKeys(), {Stored("blk.0.attn_q.weight", {256, 256}, "new")}));
  EXPECT_THAT(Read("other.gguf").weights->description, HasSubstr("type 999"));
}

Tensors RandomTensors(std::mt19937& random) {
  Tensors tensors;
  for (std::size_t left = 1 + random() % 5; left > 0; --left) {
    std::vector<double> shape(random() % 4);
    for (double& side : shape) side = static_cast<double>(32 * (random() % 100));
    tensors.push_back(Stored(fmt::format("blk.{}.ffn_up.weight", left - 1), shape, "f32"));
  }
  return tensors;
}

TEST(CheckpointHeaders, ReadBackWhatWasWrittenAndRefuseAnyShorterFile) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const Tensors tensors = RandomTensors(random);
    const auto check = [&](const std::string& bytes, auto read) {
      std::istringstream whole(bytes + "data"), cut(bytes.substr(0, random() % bytes.size()));
      EXPECT_EQ(read(whole), tensors) << seed;
      EXPECT_EQ(static_cast<std::size_t>(whole.tellg()), bytes.size()) << seed;
      EXPECT_THROW(read(cut), InputError) << seed;
    };
    check(SafetensorsFile(tensors), [](std::istream& file) { return ReadSafetensors(file, "f"); });
    check(GgufFile("llama", GgufKeys(), tensors), [](std::istream& file) { return ReadGguf(file, "f").tensors; });
    EXPECT_EQ(ParseSummary(SummaryOf({.tensors = tensors}), "f").tensors, tensors) << seed;
  }
}

TEST(CheckpointHeaders, DamageGivesAnErrorOrTensorsWithinTheLimits) {
  int refused = 0, accepted = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const bool is_gguf = seed % 2 == 0;
    const Tensors tensors = RandomTensors(random);
    std::string bytes = is_gguf ? GgufFile("llama", GgufKeys(), tensors) : SafetensorsFile(tensors);
    for (std::size_t left = 1 + random() % 3; left > 0; --left)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    std::istringstream file(bytes);
    try {
      for (const Tensor& tensor : is_gguf ? ReadGguf(file, "f").tensors : ReadSafetensors(file, "f"))
        EXPECT_TRUE(tensor.is_within_limits()) << seed;
      ++accepted;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace stepscope::llm
