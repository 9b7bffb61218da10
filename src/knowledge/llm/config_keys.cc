#include "knowledge/llm/config_keys.h"

#include <algorithm>
#include <map>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::llm {
namespace {

// A larger figure can only come from a damaged file.
constexpr double kMaxSize = 1 << 22;

struct ModelTypes {
  std::vector<std::string> known, ungated, size_words;
  Pattern harmless;
  std::map<std::string, Json> defaults;
};

const ModelTypes& Types() {
  static const ModelTypes types = [] {
    ModelTypes read;
    TableReader::Parse({"models.toml", ResourceContent("models.toml")}, [&](const TableReader& table) {
      table.AllowOnly({"known", "ungated", "size_words", "harmless_keys", "defaults"});
      read = {table.Texts("known"), table.Texts("ungated"), table.Texts("size_words"),
              Pattern(Join(table.Texts("harmless_keys"), "|"))};
      const TableReader defaults = table.Table("defaults");
      for (const std::string& type : defaults.Keys()) read.defaults[type] = ParseJson(defaults.RequiredText(type));
    });
    return read;
  }();
  return types;
}

// Gives the keys of Mistral's own format their Hugging Face names.
Json FromMistralParams(Json params) {
  if (const Json experts = Member(params, "moe"); experts.is_object()) params.update(experts);
  constexpr std::pair<const char*, const char*> kNames[] = {{"dim", "hidden_size"},
                                                            {"n_layers", "num_hidden_layers"},
                                                            {"hidden_dim", "intermediate_size"},
                                                            {"n_heads", "num_attention_heads"},
                                                            {"n_kv_heads", "num_key_value_heads"},
                                                            {"expert_hidden_dim", "moe_intermediate_size"},
                                                            {"route_every_n", "moe_layer_freq"},
                                                            {"num_expert_groups", "n_group"},
                                                            {"num_expert_groups_per_tok", "topk_group"},
                                                            {"expert_parallel", "ep_size"},
                                                            {"expert_model_parallel", "ep_size"}};
  for (const auto& [theirs, ours] : kNames) {
    Json value = Member(params, theirs);
    params.erase(theirs);
    if (!value.is_null()) params[ours] = std::move(value);
  }
  params["model_type"] = "mistral";
  return params;
}

// A text is usually the name of a method, unless it spells out the layers or a type.
bool CanAffectSizes(const std::string& key, const Json& value) {
  if (value.is_string())
    return !value.get_ref<const std::string&>().empty() &&
           (Contains(key, "pattern") || Contains(key, "layers") || key.ends_with("dtype"));
  return !value.empty() && value != false && value != 0;
}

// Tells from a key's name which parts it may change.
std::vector<Role> RolesOfKey(const std::vector<std::string_view>& words) {
  using enum Role;
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  const bool of_layers = has({"layer", "layers", "block", "blocks", "pattern", "freq", "interval", "period"});
  if (has({"vocab", "lm", "embedding", "embed"})) return {kLmHead};
  if (has({"moe", "expert", "experts"})) {
    if (of_layers) return {kGateUp, kDown, kRouter, kExperts, kSharedExperts};
    if (has({"share", "shared"})) return {kSharedExperts};
    return {kExperts, kSharedExperts};
  }
  if (has({"mlp", "ffn", "ff", "intermediate", "dense"})) return {kGateUp, kDown, kExperts, kSharedExperts};
  if (has({"window", "sliding", "cache"}) && !has({"head", "heads", "dim"})) return {kAttention, kLinearAttention};
  if (has({"attn",  "attention", "head",  "heads", "q",   "k",   "v",     "o",   "qk",     "kv",  "qkv",
           "query", "key",       "value", "lora",  "mla", "swa", "mamba", "ssm", "linear", "conv"}))
    return {kQkv, kAttention, kLinearAttention, kAttentionOutput};
  if (!of_layers) return {};
  return {kQkv, kAttention, kLinearAttention, kAttentionOutput, kGateUp, kDown, kRouter, kExperts, kSharedExperts};
}

}  // namespace

double SizeAt(const Json& object, const char* key) {
  const double size = NumberAt(object, key).value_or(0);
  return size >= 1 && size <= kMaxSize ? size : 0;
}

ConfigKeys::ConfigKeys(const Json& whole) : text_(whole) {
  for (const char* key : {"text_config", "llm_config", "language_config"}) {
    if (Member(whole, key).is_object()) text_ = whole[key];
  }
  if (!text_.contains("model_type") && text_.contains("dim") && text_.contains("n_layers"))
    text_ = FromMistralParams(text_);
  const auto defaults = Types().defaults.find(TextAt(text_, "model_type"));
  if (defaults == Types().defaults.end()) return;
  for (const auto& [key, value] : defaults->second.items()) {
    if (!text_.contains(key)) text_[key] = value;
    read_.insert(key);  // A list for each layer may make it needless.
  }
}

bool ConfigKeys::TypeIsKnown() const { return std::ranges::count(Types().known, TextAt(text_, "model_type")) > 0; }

bool ConfigKeys::TypeIsUngated() const { return std::ranges::count(Types().ungated, TextAt(text_, "model_type")) > 0; }

const Json& ConfigKeys::Read(const char* key) {
  read_.insert(key);
  return Peek(key);
}

double ConfigKeys::Size(std::initializer_list<const char*> keys) {
  double size = 0;
  for (const char* key : keys) {
    if (Peek(key).is_number()) read_.insert(key);
    if (size == 0) size = SizeAt(text_, key);
  }
  return size;
}

std::string ConfigKeys::Text(std::initializer_list<const char*> keys) {
  std::string text;
  for (const char* key : keys) {
    if (Peek(key).is_string()) read_.insert(key);
    if (text.empty()) text = TextAt(text_, key);
  }
  return text;
}

const Json& ConfigKeys::OfLayer(const char* key, int index) {
  static const Json kNone;
  return Peek(key).is_array() && index < std::ssize(Peek(key)) ? Read(key)[index] : kNone;
}

std::vector<UnreadKey> ConfigKeys::Unread() const {
  std::vector<UnreadKey> unread;
  for (const auto& [key, value] : text_.items()) {
    if (read_.contains(key) || !CanAffectSizes(key, value) || Types().harmless.FoundIn(key)) continue;
    const std::vector<std::string_view> words = Split(key, '_');
    if (std::ranges::find_first_of(words, Types().size_words) != words.end())
      unread.push_back({key, RolesOfKey(words)});
  }
  return unread;
}

}  // namespace stepscope::llm
