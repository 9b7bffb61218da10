#include "knowledge/llm/config.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/resources.h"
#include "base/core/toml_reader.h"

namespace stepscope::llm {
namespace {

// Larger figures than these can only come from a damaged file.
constexpr double kMaxSize = 1 << 22, kMaxLayers = 1024;

struct ModelTypes {
  std::vector<std::string> known, output_gate, ungated;
};

const ModelTypes& Types() {
  static const ModelTypes types = [] {
    ModelTypes read;
    TableReader::Parse({"models.toml", ResourceContent("models.toml")}, [&](const TableReader& table) {
      table.Read({{"known", read.known}, {"output_gate", read.output_gate}, {"ungated", read.ungated}});
    });
    return read;
  }();
  return types;
}

bool IsListedIn(const std::vector<std::string>& types, const std::string& type) {
  return std::ranges::count(types, type) > 0;
}

// Returns the value of the first key that holds a valid size, or 0.
double Size(const Json& text, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const double size = NumberAt(text, key).value_or(0); size >= 1 && size <= kMaxSize) return size;
  }
  return 0;
}

std::optional<Format> FormatIn(const Json& text, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (std::optional<Format> format = FormatNamed(TextAt(text, key))) return format;
  }
  return std::nullopt;
}

void ReadMixerSizes(const Json& text, Config& config) {
  config.heads = Size(text, {"num_attention_heads", "n_head"});
  config.kv_heads = Size(text, {"num_key_value_heads", "num_attention_heads"});
  config.head_size = Size(text, {"head_dim"});
  if (config.head_size == 0 && config.heads > 0) config.head_size = config.hidden / config.heads;
  if (Member(text, "use_sliding_window") != false) config.window = Size(text, {"sliding_window"});
  config.output_gate = Member(text, "attn_output_gate") == true || IsListedIn(Types().output_gate, config.type);
  config.latent = {Size(text, {"q_lora_rank"}), Size(text, {"kv_lora_rank"}), Size(text, {"qk_nope_head_dim"}),
                   Size(text, {"qk_rope_head_dim"}), Size(text, {"v_head_dim"})};
  config.linear = {
      Size(text, {"linear_num_key_heads", "n_groups"}), Size(text, {"linear_num_value_heads", "mamba_num_heads"}),
      Size(text, {"linear_key_head_dim", "ssm_state_size"}), Size(text, {"linear_value_head_dim", "mamba_head_dim"})};
}

void ReadFeedForwardSizes(const Json& text, Config& config) {
  config.intermediate = Size(text, {"intermediate_size_mlp", "intermediate_size"});
  // Among unlisted models with an activation other than SiLU, some have a gate and some do not.
  const bool gated = config.is_known || TextAt(text, "hidden_act") == "silu";
  config.mlp_matrices = IsListedIn(Types().ungated, config.type) ? 2 : gated ? 3 : 0;
  config.experts = Size(text, {"num_experts", "n_routed_experts", "num_local_experts"});
  config.experts_per_token = std::min(config.experts, Size(text, {"num_experts_per_tok", "experts_per_token"}));
  config.expert_intermediate = Size(text, {"moe_intermediate_size", "intermediate_size"});
  // Experts that work in a smaller space than the hidden size have other matrices, which the formulas do not cover.
  if (Size(text, {"moe_latent_size"}) > 0) config.expert_intermediate = 0;
  config.shared_intermediate = Size(text, {"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"});
  if (config.shared_intermediate == 0)
    config.shared_intermediate = Size(text, {"n_shared_experts", "num_shared_experts"}) * config.expert_intermediate;
}

Mixer MixerOf(const Json& text, const Config& config, int index) {
  const Mixer full = config.latent.kv_rank > 0 ? Mixer::kLatent : Mixer::kFull;
  const Mixer windowed = config.window > 0 && full == Mixer::kFull ? Mixer::kWindow : full;
  if (const Json& types = Member(text, "layer_types"); types.is_array() && index < std::ssize(types)) {
    const Json& type = types[index];
    return type == "full_attention" || type == "attention" ? full
           : type == "sliding_attention"                   ? windowed
           : type == "linear_attention"                    ? Mixer::kGatedDelta
                                                           : Mixer::kUnknown;
  }
  if (const auto interval = static_cast<int>(Size(text, {"full_attention_interval"})))
    return (index + 1) % interval == 0 ? full : Mixer::kGatedDelta;
  return index < Size(text, {"max_window_layers"}) ? full : windowed;
}

FeedForward FeedForwardOf(const Json& text, const Config& config, int index) {
  const int period = std::max(1, static_cast<int>(Size(text, {"decoder_sparse_step", "interleave_moe_layer_step"})));
  const Json& dense = Member(text, "mlp_only_layers");
  const bool routed = config.experts > 1 && index >= Size(text, {"first_k_dense_replace"}) &&
                      (index + 1) % period == 0 && std::find(dense.begin(), dense.end(), index) == dense.end();
  return routed ? FeedForward::kExperts : FeedForward::kDense;
}

// Nemotron-H gives one letter for each layer, and each layer has either a mixer or a feed-forward block.
Layer LayerOfLetter(char letter) {
  if (letter == 'E' || letter == '-')
    return {Mixer::kNone, letter == 'E' ? FeedForward::kExperts : FeedForward::kDense};
  return {letter == 'M' ? Mixer::kMamba : letter == '*' ? Mixer::kFull : Mixer::kUnknown, FeedForward::kNone};
}

}  // namespace

Config ParseConfig(const ConfigFiles& files) {
  const Json whole = ParsePythonJson(files.config);
  if (!whole.is_object())
    throw InputError(fmt::format("{} is not a JSON object in UTF-8. Pass the model's config.json.", files.path));
  const Json& text = Member(whole, "text_config").is_object() ? whole["text_config"] : whole;
  Config config{.path = files.path,
                .type = TextAt(text, "model_type"),
                .hidden = Size(text, {"hidden_size", "n_embd", "d_model"}),
                .vocabulary = Size(text, {"vocab_size"})};
  const double layers = Size(text, {"num_hidden_layers", "n_layer", "num_layers"});
  if (config.hidden == 0 || layers == 0 || layers > kMaxLayers) {
    throw InputError(
        fmt::format("{} has no hidden_size, or no num_hidden_layers from 1 to {}. Pass a language model's config.json.",
                    files.path, kMaxLayers));
  }
  // Sparse attention reads only the part of the cache that its indexer picks, which no config can quantify.
  config.is_known = IsListedIn(Types().known, config.type) && !text.contains("index_topk");
  ReadMixerSizes(text, config);
  ReadFeedForwardSizes(text, config);
  const std::string letters = TextAt(text, "hybrid_override_pattern");
  for (int index = 0; index < layers; ++index) {
    config.layers.push_back(index < std::ssize(letters)
                                ? LayerOfLetter(letters[index])
                                : Layer{MixerOf(text, config, index), FeedForwardOf(text, config, index)});
  }

  // By default, engines run a 32-bit checkpoint in 16 bits.
  config.plain = FormatIn(text, {"dtype", "torch_dtype"}).value_or(Format{});
  if (config.plain.bytes != 2) config.plain = {};
  config.state = FormatIn(text, {"mamba_ssm_dtype", "mamba_ssm_cache_dtype"});
  const Json beside = ParseJson(files.quantization);
  for (const Json* description :
       {&Member(beside, "quantization"), &Member(whole, "quantization_config"), &Member(text, "quantization_config")}) {
    if (config.quantization.method().empty()) config.quantization = Quantization(*description);
  }
  return config;
}

}  // namespace stepscope::llm
