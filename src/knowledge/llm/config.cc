#include "knowledge/llm/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/llm/config_keys.h"
#include "knowledge/llm/weights.h"

namespace stepscope::llm {
namespace {

// More layers than this can only come from a damaged file.
constexpr double kMaxLayers = 1024;

bool ListHas(const Json& list, const Json& value) {
  return list.is_array() && std::find(list.begin(), list.end(), value) != list.end();
}

// Sparse attention reads only the part of the cache that its indexer picks, which no config can quantify.
bool HasSparseAttention(ConfigKeys& keys) {
  bool sparse = false;
  for (const char* key : {"index_topk", "sparse_attention_config", "compress_ratios"})
    sparse |= !keys.Read(key).is_null();
  return sparse;
}

void ReadAttentionSizes(ConfigKeys& keys, Config& config) {
  config.heads = keys.Size({"num_attention_heads", "n_head"});
  config.kv_heads = keys.Size({"num_key_value_heads", "num_kv_heads", "num_attention_groups"});
  if (keys.Read("multi_query") == true && keys.Read("new_decoder_architecture") != true) config.kv_heads = 1;
  if (config.kv_heads == 0) config.kv_heads = config.heads;
  config.head_size = keys.Size({"head_dim", "attention_head_dim"});
  if (config.head_size == 0 && config.heads > 0) config.head_size = config.hidden / config.heads;
  config.window = keys.Size({"sliding_window", "sliding_window_size"});
  if (keys.Read("use_sliding_window") == false) config.window = 0;
  config.chunk = keys.Size({"attention_chunk_size"});
  for (const char* key : {"attn_output_gate", "attention_output_gate", "mla_use_output_gate"})
    config.output_gate |= keys.Read(key) == true;
  keys.Read("use_head_wise_attn_gate");  // Its matrix has one row for each head, which is negligible.

  config.latent.value = keys.Size({"v_head_dim"});
  config.latent.kv_rank = keys.Size({"kv_lora_rank"});
  if (config.latent.kv_rank == 0 && keys.Peek("q_lora_rank").is_number()) {
    config.output_rank = keys.Size({"o_lora_rank"});
    config.output_groups = keys.Size({"o_groups"});
  }
  if (config.latent.kv_rank == 0 && config.output_rank == 0) return;
  config.latent.query_rank = keys.Size({"q_lora_rank"});
  config.latent.plain = keys.Size({"qk_nope_head_dim"});
  config.latent.rotary = keys.Size({"qk_rope_head_dim"});
  keys.Read("qk_head_dim");  // It is the sum of those two.
}

void ReadRecurrenceSizes(ConfigKeys& keys, Config& config) {
  config.linear = {
      keys.Size({"linear_num_key_heads", "n_groups"}), keys.Size({"linear_num_value_heads", "mamba_num_heads"}),
      keys.Size({"linear_key_head_dim", "ssm_state_size"}), keys.Size({"linear_value_head_dim", "mamba_head_dim"})};
  config.state = FormatNamed(keys.Text({"mamba_ssm_dtype", "mamba_ssm_cache_dtype"}));
  if (!Member(keys.Peek("linear_attn_config"), "kda_layers").is_array()) return;
  const Json& kimi = keys.Read("linear_attn_config");
  const double heads = SizeAt(kimi, "num_heads"), size = SizeAt(kimi, "head_dim");
  config.linear = {heads, heads, size, size};
  config.full_rank_gate = Member(kimi, "use_full_rank_gate") == true;
}

void ReadFeedForwardSizes(ConfigKeys& keys, Config& config) {
  config.intermediate =
      keys.Size({"intermediate_size_mlp", "dense_intermediate_size", "intermediate_size", "mlp_intermediate_size"});
  // Among unlisted models with any other activation, some have a gate and some do not.
  const std::string activation = Lower(keys.Text({"hidden_act", "hidden_activation"}));
  const bool gated = keys.TypeIsKnown() || activation == "silu" || Contains(activation, "glu") ||
                     (activation.empty() && config.output_rank > 0);
  config.mlp_matrices = keys.TypeIsUngated() ? 2 : gated ? 3 : 0;
  config.experts = keys.Size({"num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts"});
  config.experts_per_token =
      std::min(config.experts, keys.Size({"num_experts_per_tok", "experts_per_token", "num_experts_per_token",
                                          "top_k_experts", "moe_top_k", "moe_topk", "moe_k"}));
  config.expert_intermediate = keys.Size({"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"});
  config.expert_latent = keys.Size({"moe_latent_size", "routed_expert_hidden_size"});
  const double shared = keys.Size({"n_shared_experts", "num_shared_experts", "moe_num_shared_experts"});
  config.shared_intermediate = keys.Size({"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size",
                                          "shared_intermediate_size", "share_expert_dim"});
  if (config.shared_intermediate == 0) config.shared_intermediate = shared * config.expert_intermediate;
  const Json& beside = keys.Read("enable_moe_block");
  config.mlp_beside_experts = beside == true;
  if (beside == false) config.experts = 0;
}

Mixer MixerNamed(const Json& type, Mixer full, Mixer windowed) {
  if (type == "full_attention" || type == "attention") return full;
  if (type == "sliding_attention") return windowed;
  if (type == "chunked_attention") return Mixer::kChunked;
  if (type == "linear_attention") return Mixer::kGatedDelta;
  return type == "deepseek_sparse_attention" && full == Mixer::kLatent ? full : Mixer::kUnknown;
}

Mixer MixerOf(ConfigKeys& keys, const Config& config, int index) {
  const auto is_nth = [&](double period) { return std::fmod(index + 1, period) == 0; };
  const Json& type = keys.OfLayer("layer_types", index);
  const double linear_period = keys.Size({"full_attention_interval"}), first_window = keys.Size({"max_window_layers"});
  const double window_period = keys.Size({"sliding_window_pattern", "_sliding_window_pattern"});
  const Json& has_window = keys.OfLayer("hybrid_layer_pattern", index);
  const Mixer full = config.latent.kv_rank > 0 ? Mixer::kLatent : Mixer::kFull;
  const Mixer windowed = config.window > 0 && full == Mixer::kFull ? Mixer::kWindow : full;
  if (config.output_rank > 0) return Mixer::kLowRank;
  // This list counts from 1.
  if (ListHas(Member(keys.Peek("linear_attn_config"), "kda_layers"), index + 1)) return Mixer::kKimiDelta;
  if (!type.is_null()) return MixerNamed(type, full, windowed);
  if (!has_window.is_null()) return has_window == 0 ? full : has_window == 1 ? windowed : Mixer::kUnknown;
  if (linear_period > 0) return is_nth(linear_period) ? full : Mixer::kGatedDelta;
  if (window_period > 0) return is_nth(window_period) ? full : windowed;
  if (const double period = keys.Size({"no_rope_layer_interval"}); period > 0 && config.chunk > 0) {
    const Json& has_rope = keys.OfLayer("no_rope_layers", index);
    return (has_rope.is_null() ? is_nth(period) : has_rope == 0) ? full : Mixer::kChunked;
  }
  return index < first_window ? full : windowed;
}

FeedForward FeedForwardOf(ConfigKeys& keys, const Config& config, int index) {
  const double step = std::max(1.0, keys.Size({"decoder_sparse_step", "interleave_moe_layer_step"}));
  const double frequency = std::max(1.0, keys.Size({"moe_layer_freq"}));
  const double first = keys.Size({"first_k_dense_replace", "num_dense_layers"});
  bool routed = !ListHas(keys.Read("mlp_only_layers"), index) && index >= first && std::fmod(index + 1, step) == 0 &&
                std::fmod(index, frequency) == 0;
  if (const Json& flag = keys.OfLayer("moe_layer_freq", index); !flag.is_null()) routed = flag != 0;
  if (keys.Peek("moe_layers").is_array()) routed = ListHas(keys.Read("moe_layers"), index);
  if (const std::string list = keys.Text({"moe_layers_enum"}); !list.empty()) {
    routed = std::ranges::any_of(Split(list, ','),
                                 [&](std::string_view each) { return ParseNumber<int>(Trim(each)) == index; });
  }
  if (const Json& type = keys.OfLayer("mlp_layer_types", index); !type.is_null()) {
    routed = type == "sparse" || type == "moe" || type == "hash_moe";
    if (routed ? config.experts <= 1 : type != "dense") return FeedForward::kUnknown;
  }
  return routed && config.experts > 1 ? FeedForward::kExperts : FeedForward::kDense;
}

// Some models give their windowed or their full layers other sizes than the rest.
void ReadSizesOfLayer(ConfigKeys& keys, const Config& config, int index, int count, Layer& layer) {
  const auto use = [&](bool applies, double heads, double kv_heads, double size) {
    if (!applies || heads + kv_heads + size == 0) return;
    layer.heads = heads;
    layer.kv_heads = kv_heads;
    layer.head_size = size;
  };
  const bool windowed = layer.mixer == Mixer::kWindow, full = layer.mixer == Mixer::kFull;
  use(windowed, keys.Size({"swa_num_attention_heads"}), keys.Size({"swa_num_key_value_heads"}),
      keys.Size({"swa_head_dim"}));
  const double window_value = keys.Size({"swa_v_head_dim"});
  layer.value_size = windowed && window_value > 0 ? window_value : config.latent.value;
  const bool key_is_value = keys.Read("attention_k_eq_v") == true;
  const double global_kv_heads = keys.Size({"num_global_key_value_heads"});
  use(full, 0, key_is_value ? global_kv_heads : 0, keys.Size({"global_head_dim"}));
  if (const Json& other = keys.Read("attention_other_setting"); other.is_object()) {
    use(Member(other, "attention_type") == keys.OfLayer("layer_types", index), SizeAt(other, "num_attention_heads"),
        SizeAt(other, "num_attention_groups"), SizeAt(other, "head_dim"));
  }
  if (full && key_is_value) layer.kv_matrices = 1;
  if (index < count - keys.Size({"num_kv_shared_layers"})) return;
  layer.kv_matrices = 0;
  if (keys.Read("use_double_wide_mlp") == true) layer.intermediate = 2 * config.intermediate;
}

// Nemotron's pruned models describe each layer, and may drop either of its blocks.
Layer LayerOfBlockConfig(const Json& block, const Config& config) {
  const Json &attention = Member(block, "attention"), &mlp = Member(block, "ffn");
  const auto is_plain = [](const Json& part) {
    return Member(part, "replace_with_linear") != true && Member(part, "sparsify").is_null() &&
           Member(part, "window_length").is_null() && Member(part, "moe").is_null();
  };
  Layer layer{Mixer::kUnknown, FeedForward::kUnknown};
  if (const double group = SizeAt(attention, "n_heads_in_group"); group > 0 && is_plain(attention)) {
    layer.mixer = Mixer::kFull;
    layer.kv_heads = config.heads / group;
  }
  constexpr double kMultiple = 256;
  const double width = std::floor(2 * NumberAt(mlp, "ffn_mult").value_or(0) * config.hidden / 3);
  layer.intermediate = width > 0 ? std::ceil(width / kMultiple) * kMultiple : SizeAt(mlp, "intermediate_size");
  if (layer.intermediate > 0 && is_plain(mlp)) layer.feed_forward = FeedForward::kDense;
  if (Member(attention, "no_op") == true) layer.mixer = Mixer::kNone;
  if (Member(mlp, "no_op") == true) layer.feed_forward = FeedForward::kNone;
  return layer;
}

// Nemotron-H gives a letter or a name for each layer, and each layer has either a mixer or a feed-forward block.
std::vector<Layer> LoneBlocks(ConfigKeys& keys, const Config& config) {
  Json names = Json::array();
  for (const char letter : keys.Text({"hybrid_override_pattern"})) names.push_back(std::string(1, letter));
  for (const char* key : {"layers_block_type", "layer_types"}) {
    const Json& list = keys.Peek(key);
    if (list.is_array() && (config.type == "nemotron_h" || ListHas(list, "moe") || ListHas(list, "mlp")))
      names = keys.Read(key);
  }
  std::vector<Layer> layers;
  for (const Json& name : names) {
    Layer& layer = layers.emplace_back(Layer{Mixer::kNone, FeedForward::kNone});
    if (name == "E" || name == "moe") {
      layer.feed_forward = config.experts > 0 ? FeedForward::kExperts : FeedForward::kUnknown;
    } else if (name == "-" || name == "mlp") {
      layer.feed_forward = FeedForward::kDense;
    } else if (name == "M" || name == "mamba" || name == "linear_attention") {
      layer.mixer = Mixer::kMamba;
    } else {
      layer.mixer = name == "*" ? Mixer::kFull : MixerNamed(name, Mixer::kFull, Mixer::kUnknown);
    }
  }
  return layers;
}

void ReadLayers(ConfigKeys& keys, Config& config) {
  config.layers = LoneBlocks(keys, config);
  config.has_lone_blocks = !config.layers.empty();
  double count = keys.Size({"num_hidden_layers", "n_layer", "num_layers", "n_layers"});
  if (config.has_lone_blocks) count = static_cast<double>(config.layers.size());
  if (count == 0 && keys.Peek("layer_types").is_array()) count = static_cast<double>(keys.Peek("layer_types").size());
  if (config.hidden == 0 || count == 0 || count > kMaxLayers) {
    throw InputError(
        fmt::format("{} has no hidden_size, or no num_hidden_layers from 1 to {}. Pass a language model's config.json.",
                    config.path, kMaxLayers));
  }
  for (int index = 0; index < count && !config.has_lone_blocks; ++index) {
    Layer layer{MixerOf(keys, config, index), FeedForwardOf(keys, config, index)};
    ReadSizesOfLayer(keys, config, index, static_cast<int>(count), layer);
    const Json& block = keys.OfLayer("block_configs", index);
    config.layers.push_back(block.is_null() ? layer : LayerOfBlockConfig(block, config));
  }
}

Quantization ReadQuantization(ConfigKeys& keys, const Json& whole, const Json& beside) {
  Json own;
  for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
    for (const Json* description : {&Member(whole, key), &keys.Read(key)}) {
      if (own.empty() && description->is_object()) own = *description;
    }
  }
  Json description = Member(beside, "quantization");
  if (TextAt(description, "quant_algo").empty()) {
    description = own;
  } else if (own.contains("weight_block_size")) {
    description["weight_block_size"] = own["weight_block_size"];
  }
  return Quantization(description, keys.Text({"expert_dtype"}));
}

}  // namespace

Config ParseConfig(const ConfigFiles& files) {
  const Json whole = ParsePythonJson(files.config);
  if (!whole.is_object())
    throw InputError(fmt::format("{} is not a JSON object in UTF-8. Pass the model's config.json.", files.path));
  ConfigKeys keys(whole);
  Config config{.path = files.path,
                .type = keys.Text({"model_type"}),
                .is_known = !HasSparseAttention(keys) && keys.TypeIsKnown(),
                .hidden = keys.Size({"hidden_size", "n_embd", "d_model"}),
                .vocabulary = keys.Size({"vocab_size"})};
  ReadAttentionSizes(keys, config);
  ReadRecurrenceSizes(keys, config);
  ReadFeedForwardSizes(keys, config);
  ReadLayers(keys, config);

  // By default, engines run a 32-bit checkpoint in 16 bits.
  config.plain = FormatNamed(keys.Text({"dtype", "torch_dtype"})).value_or(Format{});
  if (config.plain.bytes != 2) config.plain = {};
  config.quantization = ReadQuantization(keys, whole, ParseJson(files.quantization));
  config.unread = keys.Unread();
  // If the experts were not recognised, then the layers that seem dense may not be.
  for (UnreadKey& key : config.unread) {
    if (config.experts == 0 && std::ranges::count(key.roles, Role::kExperts) > 0)
      key.roles.insert(key.roles.end(), {Role::kGateUp, Role::kDown});
  }
  if (files.checkpoint)
    config.weights = std::make_shared<Weights>(PlaceWeights(*files.checkpoint, config.layers.size(), config.hidden));
  return config;
}

}  // namespace stepscope::llm
