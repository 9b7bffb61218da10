#include "knowledge/llm/quantization.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "knowledge/llm/gguf.h"

namespace stepscope::llm {
namespace {

// Each group of weights has a 16-bit scale and a 4-bit zero point.
constexpr double kBytesPerGroup = 2.5;
// The number of formats is limited, because each is tried on every module.
constexpr std::size_t kMaxGroups = 32;

Format Fp8() { return {"fp8", 1, {"fp8", "bf16", "fp16"}}; }
Format Nvfp4() { return {"nvfp4", 9.0 / 16, {"fp4", "bf16", "fp16"}}; }
// On a GPU with FP4, engines multiply it by FP8 activations. On others they unpack it to 16 bits.
Format Mxfp4() { return {"mxfp4", 17.0 / 32, {"mxfp4", "bf16", "fp16"}}; }

Format WeightOnly(Format format) {
  format.arithmetic = Format{}.arithmetic;
  return format;
}

std::optional<Format> Integers(double bits, double group) {
  if (bits < 1 || bits > 8) return std::nullopt;
  return Format{fmt::format("int{:g}", bits), bits / 8 + (group >= 1 ? kBytesPerGroup / group : 0)};
}

std::optional<Format> CompressedTensorsFormat(const Json& scheme) {
  const Json& weights = Member(scheme, "weights");
  const double bits = NumberAt(weights, "num_bits").value_or(0), group = NumberAt(weights, "group_size").value_or(0);
  std::optional<Format> format = Integers(bits, group);
  if (TextAt(weights, "type") == "float") format = bits == 8 ? Fp8() : group == 32 ? Mxfp4() : Nvfp4();
  if (!format) return format;
  const Json& activations = Member(scheme, "input_activations");
  if (!activations.is_object()) return WeightOnly(*format);
  const bool narrowest = NumberAt(activations, "num_bits") == 4;
  format->arithmetic = {TextAt(activations, "type") != "float" ? "int8" : narrowest ? "fp4" : "fp8", "bf16", "fp16"};
  return format;
}

std::optional<Format> QuarkFormat(const Json& scheme) {
  const std::string type = TextAt(Member(scheme, "weight"), "dtype");
  std::optional<Format> format = type == "fp4" ? Mxfp4() : FormatNamed(type);
  if (!format) return format;
  const std::string activations = TextAt(Member(scheme, "input_tensors"), "dtype");
  if (activations == "fp4") format->arithmetic[0] = "fp4";
  return activations.empty() ? WeightOnly(*format) : format;
}

// Model Optimizer's names give the weights' type first, as in W4A8_NVFP4_FP8.
std::optional<Format> OptimizerFormat(const Json& scheme) {
  const std::string algorithm = TextAt(scheme, "quant_algo");
  std::optional<Format> format;
  if (Contains(algorithm, "FP4")) {
    format = Contains(algorithm, "MXFP4") ? Mxfp4() : Nvfp4();
  } else if (Contains(algorithm, "AWQ") || algorithm.starts_with("W4")) {
    format = Integers(4, NumberAt(scheme, "group_size").value_or(0));
  } else {
    format = FormatNamed(algorithm);
  }
  if (format && algorithm.starts_with("W4A8")) format->arithmetic = Fp8().arithmetic;
  return format && algorithm.starts_with("W4A16") ? WeightOnly(*format) : format;
}

// Returns the format of the modules that the description does not single out.
std::optional<Format> WeightFormat(const std::string& method, const Json& description) {
  const double group = NumberAt(description, "group_size").value_or(0);
  if (!TextAt(description, "quant_algo").empty()) return OptimizerFormat(description);
  if (method == "quark") return QuarkFormat(Member(description, "global_quant_config"));
  if (method == "bitsandbytes") return Integers(Member(description, "load_in_4bit") == true ? 4 : 8, 0);
  if (method.starts_with("awq") || method.starts_with("gptq") || method == "auto-round")
    return Integers(NumberAt(description, "bits").value_or(0), group);
  return FormatNamed(method);
}

}  // namespace

std::optional<Format> FormatNamed(std::string_view name) {
  const std::string type = Replaced(Lower(name), "torch.", "");
  if (type == "bfloat16" || type == "bf16") return Format{};
  if (type == "float16" || type == "fp16" || type == "half") return Format{"fp16", 2, {"fp16", "bf16"}};
  if (type == "float32" || type == "fp32" || type == "float") return Format{"fp32", 4, {"tf32", "fp32", "bf16"}};
  if (type.starts_with("w4")) return std::nullopt;  // What follows is the activations' type.
  if (type == "mxfp8") return Format{"mxfp8", 33.0 / 32, Fp8().arithmetic};
  if (type.starts_with("fp8") || type.starts_with("float8") || type.ends_with("_fp8")) return Fp8();
  if (type == "int8") return Format{"int8", 1};
  if (type == "mxfp4") return Mxfp4();
  if (type.starts_with("nvfp4") || type.starts_with("fp4")) return Nvfp4();
  // llama.cpp multiplies its own types as 8-bit integers.
  if (const std::optional<double> bytes = BytesOfGgufType(type)) return Format{type, *bytes, {"int8", "fp16", "bf16"}};
  return std::nullopt;
}

Quantization::Quantization(const Json& description, const std::string& expert_type) {
  for (const char* key : {"quant_algo", "quant_method", "qformat_weight"}) {
    if (method_.empty()) method_ = TextAt(description, key);
  }
  for (const char* key : {"bits", "config_groups", "load_in_4bit", "load_in_8bit"}) {
    if (method_.empty() && description.contains(key)) method_ = "unnamed";
  }
  weights_ = WeightFormat(method_, description);
  cache_ = FormatNamed(TextAt(description, "kv_cache_quant_algo"));
  if (NumberAt(Member(description, "kv_cache_scheme"), "num_bits") == 8) cache_ = Fp8();
  if (const std::string type = expert_type.empty() ? TextAt(description, "store_dtype") : expert_type; !type.empty())
    experts_ = Group{type == "fp4" ? Mxfp4() : FormatNamed(type)};
  const bool by_optimizer = !TextAt(description, "quant_algo").empty();
  if (by_optimizer && description.contains("weight_block_size")) skipped_ = Fp8();
  // These methods quantise the LM head unless they list it as excluded. The others do so only if they say so.
  covers_head_ =
      by_optimizer || method_ == "compressed-tensors" || method_ == "quark" || Member(description, "lm_head") == true;
  ReadExclusions(description);
  ReadGroups(description);
  const std::string sparsity = TextAt(Member(description, "sparsity_config"), "format");
  if ((!sparsity.empty() && sparsity != "dense") || !Member(description, "layer_type_quant_config").empty())
    is_readable_ = false;
}

void Quantization::ReadExclusions(const Json& description) {
  const auto exclude = [&](const std::string& pattern) {
    is_readable_ &= excluded_.Add(pattern);
    spelling_.Learn(pattern);
  };
  for (const char* key :
       {"modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "exclude", "llm_int8_skip_modules"}) {
    for (const Json& pattern : Member(description, key)) {
      if (pattern.is_string()) exclude(pattern);
    }
  }
  // GPTQModel marks what it skips with "-:".
  for (const auto& [pattern, options] : Member(description, "dynamic").items()) {
    if (pattern.starts_with("-:")) exclude("re:" + pattern.substr(2));
  }
}

void Quantization::ReadGroups(const Json& description) {
  covers_only_groups_ = method_ == "MIXED_PRECISION" && !Member(description, "quantized_layers").empty();
  for (const auto& [name, scheme] : Member(description, "quantized_layers").items())
    AddToGroup(OptimizerFormat(scheme), name);
  for (const auto& [pattern, scheme] : Member(description, "layer_quant_config").items())
    AddToGroup(QuarkFormat(scheme), pattern);
  // GPTQModel and AutoRound can give some modules another number of bits.
  for (const std::string key : {"dynamic", "extra_config"}) {
    for (const auto& [pattern, options] : Member(description, key.c_str()).items()) {
      const std::optional<double> bits = NumberAt(options, "bits");
      if (!bits) continue;
      const double group = NumberAt(options, "group_size").value_or(NumberAt(description, "group_size").value_or(0));
      AddToGroup(*bits == 16 ? Format{} : Integers(*bits, group),
                 key == "dynamic" ? "re:" + Replaced(pattern, "+:", "") : pattern);
    }
  }
  if (method_ != "compressed-tensors") return;
  covers_only_groups_ = !Member(description, "config_groups").empty();
  for (const Json& scheme : Member(description, "config_groups")) {
    for (const Json& target : scheme.contains("targets") ? scheme["targets"] : Json::array({"Linear"})) {
      if (target == "Linear") {
        weights_ = CompressedTensorsFormat(scheme);
        covers_only_groups_ = false;
      } else if (target.is_string()) {
        AddToGroup(CompressedTensorsFormat(scheme), target);
      }
    }
  }
}

void Quantization::AddToGroup(const std::optional<Format>& format, const std::string& pattern) {
  auto group = std::ranges::find(groups_, format, &Group::format);
  if (group == groups_.end() && groups_.size() == kMaxGroups) {
    is_readable_ = false;
    return;
  }
  if (group == groups_.end()) group = groups_.insert(group, Group{format});
  is_readable_ &= group->modules.Add(pattern);
  spelling_.Learn(pattern);
}

const Format* Quantization::FormatOf(const std::string& module, const Format& plain) const {
  const auto known = [](const std::optional<Format>& format) { return format ? &*format : nullptr; };
  const bool is_head = module == "lm_head", is_expert = Contains(module, ".experts.");
  const Format* own_type = is_expert && experts_ ? known(experts_->format) : &plain;
  if (method_.empty()) return own_type;
  if (!is_readable_) return is_head && !covers_head_ ? &plain : nullptr;
  const Format* skipped = own_type == &plain && skipped_ && !is_head ? &*skipped_ : own_type;
  const std::string name = spelling_.Of(module);
  if (excluded_.Has(name)) return skipped;
  for (const Group& group : groups_) {
    if (group.modules.Has(name)) return known(group.format);
  }
  if (is_head && !covers_head_) return &plain;
  if (!covers_only_groups_) return is_expert && experts_ && !skipped_ ? own_type : known(weights_);
  // The module may be listed under a name that we do not know. For routed experts that is far more likely than that
  // they were left in 16 bits.
  const auto has_strange_name = [](const Group& group) { return group.modules.has_strange_name(); };
  return !is_head && (is_expert || std::ranges::any_of(groups_, has_strange_name)) ? nullptr : skipped;
}

}  // namespace stepscope::llm
