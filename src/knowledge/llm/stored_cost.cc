#include "knowledge/llm/stored_cost.h"

#include <algorithm>
#include <cmath>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/llm/weights.h"

namespace stepscope::llm {
namespace {

bool IsPlainType(const std::string& type) { return type == "bf16" || type == "f16" || type == "f32" || type == "f64"; }

double SumOver(const std::vector<Tensor>& tensors, double (*of_one)(const Tensor&)) {
  double sum = 0;
  for (const Tensor& tensor : tensors) sum += of_one(tensor) * tensor.copies;
  return sum;
}

// A module as the server holds it.
struct Loaded {
  Format format;
  double weights = 0;
};

// Works out how each module is held in memory, which differs from the file if the server casts or quantises it.
class Loader {
 public:
  explicit Loader(const Config& config) : config_(config) {
    bool has_4_bits = false;
    for (const StoredModule& module : config.weights->modules) {
      if (IsPlainType(module.values[0].type)) continue;
      is_quantised_ = true;
      has_4_bits |= AsStored(module).format.bytes < 1;
    }
    requantises_ = is_quantised_ && !has_4_bits && Contains(config.asked_quantization, "4");
  }

  // Returns nothing if the format is not known.
  std::optional<Loaded> Load(const StoredModule& module) const {
    const auto has_other_type = [&](const Tensor& each) { return each.type != module.values[0].type; };
    if (std::ranges::any_of(module.values, has_other_type)) return std::nullopt;
    if (config_.weights->is_gguf) return AsStored(module);
    if (!IsPlainType(module.values[0].type)) return requantises_ ? std::nullopt : std::optional(AsStored(module));
    // A quantised checkpoint shows by itself which modules were left alone.
    const bool stays_plain = module.role == Role::kRouter || (is_quantised_ && !requantises_);
    const std::optional<Format> format = stays_plain ? config_.plain : requantises_ ? std::nullopt : Declared(module);
    if (!format) return std::nullopt;
    return Loaded{*format, SumOver(module.values, [](const Tensor& each) { return each.elements(); })};
  }

 private:
  // Returns the format that the config or the server's flags give the module.
  std::optional<Format> Declared(const StoredModule& module) const {
    const Format* format = config_.quantization.FormatOf(Replaced(module.name, "#", "0"), config_.plain);
    return format != nullptr ? std::optional(*format) : std::nullopt;
  }

  Loaded AsStored(const StoredModule& module) const {
    const auto bytes_of = [](const Tensor& each) { return each.bytes; };
    const double bytes = SumOver(module.values, bytes_of);
    Loaded loaded{.weights = SumOver(module.values, [](const Tensor& each) { return each.elements(); })};
    if (config_.weights->is_gguf) {
      const std::string& type = module.values[0].type;
      loaded.format = FormatNamed(type == "f16" ? "fp16" : type == "f32" ? "fp32" : type).value_or(Format{type});
    } else {
      loaded.format = SafetensorsFormat(module);
      // The scales add less than one bit to each weight, or else this counts too few weights, which is safe.
      loaded.weights = bytes * 8 / std::max(1.0, std::floor(loaded.format.bytes * 8));
    }
    loaded.format.bytes = (bytes + SumOver(module.scales, bytes_of)) / loaded.weights;
    return loaded;
  }

  // The tensors give the bytes exactly. The format's name says how many weights they hold and how those are multiplied.
  Format SafetensorsFormat(const StoredModule& module) const {
    const Tensor& values = module.values[0];
    std::string name = values.type.starts_with("f8") ? "fp8" : values.type == "f4" ? "mxfp4" : "";
    for (const Tensor& scale : module.scales) {
      if (name == "fp8") break;
      if (scale.type == "f8_e4m3" && values.bytes == 8 * scale.bytes) name = "nvfp4";
      if ((scale.type == "f8_e8m0" || scale.type == "u8") && values.bytes == 16 * scale.bytes) name = "mxfp4";
    }
    const std::optional<Format> declared = Declared(module);
    // Only the config gives the width of packed integers, and says whether the activations are quantised too.
    if (declared && (name.empty() ? declared->name.starts_with("int") : declared->name == name)) return *declared;
    if (const std::optional<Format> format = FormatNamed(name)) return *format;
    // One weight in each byte, at the highest rate, gives the fewest FLOP and the shortest time.
    return {values.type == "i8" ? "int8" : "packed", 1, {"int8", "fp8", "bf16", "fp16"}};
  }

  const Config& config_;
  bool is_quantised_ = false;
  bool requantises_ = false;  // The server turns an 8-bit checkpoint into 4 bits, and does not say which modules.
};

class StoredCost {
 public:
  StoredCost(const Config& config, const Shard& shard, const StepSize& size)
      : config_(config), shard_(shard), size_(size), loader_(config) {}

  std::map<Role, PartCost> Calculate() {
    for (const StoredModule& module : config_.weights->modules) {
      const bool is_here = module.role == Role::kLmHead ? shard_.head
                                                        : module.layer >= shard_.first_layer &&
                                                              module.layer - shard_.first_layer < shard_.layers;
      if (is_here) AddModule(module);
    }
    return std::move(parts_);
  }

 private:
  double RanksSharing(const StoredModule& module) const {
    if (module.division == Division::kNone || module.role == Role::kRouter) return 1;
    if (module.division == Division::kKvHeads) {
      const Layer& layer = config_.layers[module.layer];
      const double kv_heads = layer.kv_heads > 0 ? layer.kv_heads : config_.kv_heads;
      if (kv_heads > 0 && !IsLinear(layer.mixer)) return std::min(kv_heads, shard_.attention);
    }
    if (module.role == Role::kQkv || module.role == Role::kAttentionOutput) return shard_.attention;
    if (module.role == Role::kExperts) return shard_.experts;
    if (module.role == Role::kSharedExperts) return shard_.shared_experts.value_or(shard_.dense);
    return (module.role == Role::kLmHead ? shard_.vocabulary : shard_.mlp).value_or(shard_.dense);
  }

  void AddModule(const StoredModule& module) {
    // A layer that reads an earlier layer's cache does not use its own matrices for keys and values.
    if (module.division == Division::kKvHeads && config_.layers[module.layer].kv_matrices == 0) return;
    const std::optional<Loaded> loaded = loader_.Load(module);
    if (!loaded) {
      parts_[module.role].unknown = Unknown::kQuantization;
      return;
    }
    const double weights = loaded->weights / RanksSharing(module);
    if (module.role == Role::kExperts) {
      AddExperts(module, loaded->format, weights);
    } else if (module.role == Role::kLmHead) {
      const double positions = size_.prompts.count + size_.decodes.tokens;
      Add(module.role, loaded->format, weights, positions > 0 ? positions : size_.batch.value_or(0));
    } else if (const Config::Latent& latent = config_.latent;
               module.expands_values && latent.value > 0 && size_.prompts.count == 0) {
      const double of_values = latent.value / (latent.value + latent.plain);
      Add(module.role, loaded->format, weights * (1 - of_values), tokens_);
      Add(Role::kAttentionOutput, loaded->format, weights * of_values, tokens_);
    } else {
      Add(module.role, loaded->format, weights, tokens_);
    }
  }

  void AddExperts(const StoredModule& module, const Format& format, double weights) {
    const double stored = SumOver(module.values, [](const Tensor& each) {
      return Contains(each.name, "#") ? 1 : each.shape.size() > 2 ? each.shape[0] : 0;
    });
    // Only the config says how many of them a token uses. The tensors settle any doubt about their size.
    const auto may_change_routing = [](const UnreadKey& key) {
      static const Pattern kSize("size|dim|rank|type");
      return std::ranges::count(key.roles, Role::kExperts) > 0 && !kSize.FoundIn(key.name);
    };
    if (config_.experts_per_token == 0 || stored != config_.experts ||
        std::ranges::any_of(config_.unread, may_change_routing)) {
      parts_[Role::kExperts].unknown = Unknown::kArchitecture;
      return;
    }
    const double distinct = DistinctExperts(config_, std::max(1.0, tokens_ * shard_.batches));
    Add(Role::kExperts, format, weights * config_.experts_per_token / stored, tokens_,
        {distinct / config_.experts_per_token, shard_.batches});
  }

  void Add(Role role, const Format& format, double weights, double tokens, std::pair<double, double> more = {1, 1}) {
    parts_[role].Add(format, weights, 2 * tokens * weights, more);
  }

  const Config& config_;
  const Shard& shard_;
  const StepSize& size_;
  const Loader loader_;
  const double tokens_ = size_.tokens.value_or(0);
  std::map<Role, PartCost> parts_;
};

}  // namespace

void UseStoredWeights(const Config& config, const Shard& shard, const StepSize& size, std::map<Role, PartCost>& parts) {
  if (!config.weights || config.weights->modules.empty()) return;
  const std::map<Role, PartCost> stored = StoredCost(config, shard, size).Calculate();
  // A role without tensors either does not exist, or has tensors whose names are not known.
  for (auto part = parts.begin(); part != parts.end();) {
    const bool lacks_tensors = !IsMixer(part->first) && !stored.contains(part->first);
    if (lacks_tensors && !config.is_known) part->second = {.unknown = Unknown::kArchitecture};
    part = lacks_tensors && config.weights->is_whole ? parts.erase(part) : std::next(part);
  }
  for (const auto& [role, part] : stored)
    parts[role] = part.unknown == Unknown::kNothing ? part : PartCost{.unknown = part.unknown};
}

}  // namespace stepscope::llm
