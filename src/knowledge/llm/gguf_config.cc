#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/llm/gguf.h"
#include "knowledge/llm/gguf_tables.h"

namespace stepscope::llm {
namespace {

// Returns the value of one of the architecture's own keys, or 0 if it is not a plausible size.
int GgufSize(const GgufHeader& header, const std::string& key) {
  const auto found = header.numbers.find(header.architecture + '.' + key);
  const double size = found == header.numbers.end() ? 0 : found->second.value_or(0);
  return size >= 1 && size <= 1 << 30 ? static_cast<int>(size) : 0;
}

// Returns null unless the keys that we translate describe the model's caches.
const GgufArchitecture* KnownArchitecture(const GgufHeader& header) {
  const GgufTables& tables = GgufTables::Get();
  for (const auto& [ours, theirs] : tables.keys) {
    const auto found = header.numbers.find(header.architecture + '.' + theirs);
    if (found != header.numbers.end() && !found->second) return nullptr;
  }
  const auto found = tables.architectures.find(header.architecture);
  return found == tables.architectures.end() ? nullptr : &found->second;
}

std::set<int> LayersWithTensor(const GgufHeader& header, std::string_view part_of_name) {
  constexpr std::string_view kLayer = "blk.";
  std::set<int> layers;
  for (const Tensor& tensor : header.tensors) {
    if (tensor.name.starts_with(kLayer) && Contains(tensor.name, part_of_name))
      layers.insert(LeadingNumber<int>(std::string_view(tensor.name).substr(kLayer.size())).value_or(-1));
  }
  return layers;
}

void AddGgufLayers(const GgufHeader& header, int layers, Json& config) {
  const GgufArchitecture* known = KnownArchitecture(header);
  const std::set<int> recurrent = LayersWithTensor(header, ".ssm_"), routed = LayersWithTensor(header, "_exps.");
  config["model_type"] = known != nullptr ? known->type : "gguf " + header.architecture;
  config["num_hidden_layers"] = layers;
  for (int layer = 0; layer < layers; ++layer) {
    const bool is_full = !config.contains("sliding_window") ||
                         (known != nullptr && known->full_every > 0 && (layer + 1) % known->full_every == 0);
    config["layer_types"].push_back(recurrent.contains(layer) ? "linear_attention"
                                    : known == nullptr        ? "not_known"
                                    : is_full                 ? "full_attention"
                                                              : "sliding_attention");
    if (!routed.empty() && !routed.contains(layer)) config["mlp_only_layers"].push_back(layer);
  }
}

void AddGgufLatentSizes(const GgufHeader& header, Json& config) {
  const auto per_head = [&](const std::string& key) {
    const int expanded = GgufSize(header, key + "_mla");
    return expanded > 0 ? expanded : GgufSize(header, key);
  };
  const int rotary = GgufSize(header, "rope.dimension_count");
  config["qk_rope_head_dim"] = rotary;
  config["qk_nope_head_dim"] = per_head("attention.key_length") - rotary;
  config["v_head_dim"] = per_head("attention.value_length");
}

// Returns the type that general.file_type stands for, or null.
const GgufType* MainGgufType(const GgufHeader& header) {
  const auto found = header.numbers.find("general.file_type");
  if (found == header.numbers.end() || !found->second) return nullptr;
  for (const GgufType& type : GgufTables::Get().types) {
    if (std::ranges::count(type.files, fmt::format("{}", *found->second)) > 0) return &type;
  }
  return nullptr;
}

}  // namespace

std::string ConfigOfGguf(const GgufHeader& header, const std::string& path) {
  constexpr int kMostLayers = 1024;
  const int layers = GgufSize(header, "block_count") - GgufSize(header, "nextn_predict_layers");
  if (layers < 1 || layers > kMostLayers || GgufSize(header, "embedding_length") == 0)
    throw InputError(fmt::format("{} does not give a language model's sizes. Pass the model's main .gguf file.", path));
  // llama.cpp keeps its KV cache in 16 bits, whatever the weights' type.
  Json config = {{"dtype", "float16"}};
  for (const auto& [ours, theirs] : GgufTables::Get().keys) {
    if (const int size = GgufSize(header, theirs)) config[ours] = size;
  }
  for (const Tensor& tensor : header.tensors) {
    if (tensor.name == "token_embd.weight" && !tensor.shape.empty())
      config["vocab_size"] = static_cast<std::int64_t>(tensor.shape[0]);
  }
  if (config.contains("kv_lora_rank")) AddGgufLatentSizes(header, config);
  AddGgufLayers(header, layers, config);
  if (const GgufType* type = MainGgufType(header); type == nullptr || type->block > 1)
    config["quantization_config"] = {{"quant_method", type == nullptr ? "gguf" : type->name}, {"lm_head", true}};
  return DumpJson(config) + '\n';
}

}  // namespace stepscope::llm
