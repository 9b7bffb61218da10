#include "knowledge/llm/quantization.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::llm {
namespace {

// Each group of weights has a 16-bit scale and a 4-bit zero point.
constexpr double kBytesPerGroup = 2.5;
// The number of patterns is limited, because each is tried on every layer's modules.
constexpr std::size_t kMaxPatterns = 2000;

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

std::optional<Format> CompressedTensorsFormat(const Json& groups) {
  if (!groups.is_object() || groups.size() != 1) return std::nullopt;
  const Json& weights = Member(groups.front(), "weights");
  const double bits = NumberAt(weights, "num_bits").value_or(0), group = NumberAt(weights, "group_size").value_or(0);
  std::optional<Format> format = Integers(bits, group);
  if (TextAt(weights, "type") == "float") format = bits == 8 ? Fp8() : group == 32 ? Mxfp4() : Nvfp4();
  if (!format) return format;
  const Json& activations = Member(groups.front(), "input_activations");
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

std::optional<Format> WeightFormat(const std::string& method, const Json& description) {
  const double group = NumberAt(description, "group_size").value_or(0);
  if (const std::string algorithm = TextAt(description, "quant_algo"); !algorithm.empty()) {
    if (Contains(algorithm, "AWQ") && !Contains(algorithm, "FP4")) {
      return Format{"int4", Integers(4, group).value_or(Format{}).bytes,
                    (algorithm.starts_with("W4A8") ? Fp8() : Format{}).arithmetic};
    }
    return FormatNamed(algorithm);
  }
  if (method == "compressed-tensors") return CompressedTensorsFormat(Member(description, "config_groups"));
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
  if (type.starts_with("fp8") || type.starts_with("float8") || type.ends_with("_fp8")) return Fp8();
  if (type == "int8") return Format{"int8", 1};
  if (type == "mxfp4") return Mxfp4();
  if (type.starts_with("nvfp4") || type.starts_with("fp4")) return Nvfp4();
  return std::nullopt;
}

Quantization::Quantization(const Json& description) : method_(TextAt(description, "quant_method")) {
  const bool by_optimizer = !TextAt(description, "quant_algo").empty();
  if (by_optimizer) method_ = TextAt(description, "quant_algo");
  weights_ = WeightFormat(method_, description);
  cache_ = FormatNamed(TextAt(description, "kv_cache_quant_algo"));
  if (NumberAt(Member(description, "kv_cache_scheme"), "num_bits") == 8) cache_ = Fp8();
  // These methods quantise the LM head unless they list it as excluded. The others do so only if they say so.
  covers_head_ =
      by_optimizer || method_ == "compressed-tensors" || method_ == "quark" || Member(description, "lm_head") == true;
  for (const char* key :
       {"modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "exclude", "llm_int8_skip_modules"}) {
    for (const Json& pattern : Member(description, key)) {
      if (pattern.is_string()) Exclude(pattern);
    }
  }
  // GPTQModel marks what it skips with "-:".
  for (const auto& [pattern, options] : Member(description, "dynamic").items()) {
    if (pattern.starts_with("-:")) Exclude("re:" + pattern.substr(2));
  }
  if (wildcards_.size() + expressions_.size() > kMaxPatterns) weights_.reset();
}

void Quantization::Exclude(const std::string& pattern) {
  // Checkpoints differ in the prefix before "layers".
  const std::string name = Replaced(Replaced(Replaced(pattern, "language_model.", ""), "backbone.", ""), "model.", "");
  if (pattern.starts_with("re:")) {
    expressions_.emplace_back(Replaced(pattern.substr(3), R"(language_model\.)", ""));
    if (!expressions_.back().Error().empty()) weights_.reset();
  } else if (Contains(name, "*")) {
    wildcards_.push_back(name);
  } else {
    names_.insert(name);
  }
}

bool Quantization::Covers(const std::string& module) const {
  if (method_.empty() || (module == "lm_head" && !covers_head_)) return false;
  if (!weights_) return true;
  // An entry may name any consecutive parts of the module, such as "layers.3", "self_attn" or "mlp.experts".
  const std::vector<std::string_view> parts = Split(module, '.');
  for (std::size_t first = 0; first < parts.size(); ++first) {
    for (std::size_t last = first; last < parts.size(); ++last) {
      const std::string run(parts[first].begin(), parts[last].end());
      const auto matches = [&](const std::string& wildcard) { return fnmatch(wildcard.c_str(), run.c_str(), 0) == 0; };
      if (names_.contains(run) || (first == 0 && std::ranges::any_of(wildcards_, matches))) return false;
    }
  }
  const std::string whole = module == "lm_head" ? module : "model." + module;
  return std::ranges::none_of(expressions_, [&](const Pattern& expression) { return expression.FoundIn(whole); });
}

}  // namespace stepscope::llm
