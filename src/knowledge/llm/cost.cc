#include "knowledge/llm/cost.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace stepscope::llm {
namespace {

// A recurrent state costs this much per element and token, for decay, update and read-out.
constexpr double kFlopsPerStateElement = 6;

// The sums do not say which requests are shorter than the window, so each is assumed to have the mean length.
Requests LimitToWindow(Requests all, double window) {
  if (all.count == 0) return all;
  const double tokens = all.tokens / all.count, length = all.lengths / all.count;
  const auto pairs_up_to = [&](double position) {
    const double within = std::min(position, window);
    return within * (within + 1) / 2 + (position - within) * window;
  };
  all.lengths = all.count * std::min(length, window + tokens - 1);
  all.pairs = std::min(all.pairs, all.count * (pairs_up_to(length) - pairs_up_to(length - tokens)));
  return all;
}

class CostCalculator {
 public:
  CostCalculator(const Config& config, const Shard& shard, const StepSize& size, const Format& cache)
      : config_(config), shard_(shard), size_(size), cache_(cache) {}

  std::map<Role, PartCost> Calculate() {
    for (std::size_t index = shard_.first_layer; const Layer& layer : LayersOf(config_, shard_)) {
      layer_ = fmt::format("layers.{}.", index++);
      const bool alone = layer.mixer == Mixer::kNone || layer.feed_forward == FeedForward::kNone;
      block_ = alone ? "mixer." : IsLinear(layer.mixer) ? "linear_attn." : "self_attn.";
      AddMixer(layer.mixer);
      block_ = alone ? "mixer." : "mlp.";
      if (layer.feed_forward == FeedForward::kDense) AddMlp();
      if (layer.feed_forward == FeedForward::kExperts) AddExperts();
    }
    if (shard_.head) {
      const double positions = size_.prompts.count + size_.decodes.tokens;
      AddMatrix(Role::kLmHead, FormatOf("lm_head"), config_.vocabulary * hidden_ / shard_.dense,
                positions > 0 ? positions : size_.batch.value_or(0));
    }
    for (auto& [role, part] : parts_) {
      if (part.unknown != Unknown::kNothing) part = {.unknown = part.unknown};
    }
    return std::move(parts_);
  }

 private:
  const Format* FormatOf(const std::string& module) const {
    if (!config_.quantization.Covers(module)) return &config_.plain;
    const std::optional<Format>& format = config_.quantization.weights();
    return format ? &*format : nullptr;
  }

  // `more` holds the factors by which even routing multiplies the strict bytes and FLOP.
  void Add(Role role, const Format& format, double elements, double flops, std::pair<double, double> more = {1, 1}) {
    PartCost& part = parts_[role];
    part.strict += {elements * format.bytes, {{format.arithmetic, flops}}};
    part.even += {elements * format.bytes * more.first, {{format.arithmetic, flops * more.second}}};
    part.formats[format.name] += elements * format.bytes;
  }

  void AddMatrix(Role role, const Format* format, double weights, double tokens,
                 std::pair<double, double> more = {1, 1}) {
    if (weights <= 0 || format == nullptr) {
      parts_[role].unknown = weights <= 0 ? Unknown::kArchitecture : Unknown::kQuantization;
    } else {
      Add(role, *format, weights, 2 * tokens * weights, more);
    }
  }

  void AddLinear(Role role, const char* module, double weights) {
    AddMatrix(role, FormatOf(layer_ + block_ + module), weights, tokens_);
  }

  void AddMixer(Mixer mixer) {
    if (mixer == Mixer::kFull || mixer == Mixer::kWindow) AddAttention(mixer == Mixer::kWindow);
    if (mixer == Mixer::kLatent) AddLatentAttention();
    if (IsLinear(mixer)) AddRecurrence(mixer);
    if (mixer != Mixer::kUnknown) return;
    for (const Role role : {Role::kQkv, Role::kAttention, Role::kAttentionOutput})
      parts_[role].unknown = Unknown::kArchitecture;
  }

  void AddCache(double elements, double flops) {
    Add(Role::kAttention, cache_, elements, flops);
    if (size_.prompts.count + size_.decodes.count == 0) {
      parts_[Role::kAttention].unknown = Unknown::kLengths;
    } else if (elements <= 0) {
      parts_[Role::kAttention].unknown = Unknown::kArchitecture;
    }
    if (!config_.is_known) parts_[Role::kAttention].unknown = Unknown::kArchitecture;
  }

  void AddAttention(bool windowed) {
    const double width = config_.heads * config_.head_size / shard_.attention;
    const double kv_width = 2 * config_.kv_heads * config_.head_size;
    AddLinear(Role::kQkv, "q_proj", hidden_ * ((config_.output_gate ? 2 : 1) * width + kv_width / shard_.attention));
    AddLinear(Role::kAttentionOutput, "o_proj", width * hidden_);
    const Requests prompts = windowed ? LimitToWindow(size_.prompts, config_.window) : size_.prompts;
    const Requests decodes = windowed ? LimitToWindow(size_.decodes, config_.window) : size_.decodes;
    AddCache(kv_width / std::clamp(config_.kv_heads, 1.0, shard_.attention) * (prompts.lengths + decodes.lengths),
             4 * width * (prompts.pairs + decodes.pairs));
  }

  void AddLatentAttention() {
    const auto [query_rank, kv_rank, plain, rotary, value] = config_.latent;
    const double heads = config_.heads / shard_.attention;
    AddLinear(Role::kQkv, "kv_a_proj_with_mqa", hidden_ * (query_rank + kv_rank + rotary));
    AddLinear(Role::kQkv, query_rank > 0 ? "q_b_proj" : "q_proj",
              (query_rank > 0 ? query_rank : hidden_) * heads * (plain + rotary));
    AddLinear(Role::kQkv, "kv_b_proj", kv_rank * heads * plain);
    // Decode attends in the latent space, and expands the values afterwards.
    AddLinear(size_.prompts.count > 0 ? Role::kQkv : Role::kAttentionOutput, "kv_b_proj", kv_rank * heads * value);
    AddLinear(Role::kAttentionOutput, "o_proj", heads * value * hidden_);
    AddCache(
        (kv_rank + rotary) * (size_.prompts.lengths + size_.decodes.lengths),
        2 * heads * ((2 * kv_rank + rotary) * size_.decodes.pairs + (plain + rotary + value) * size_.prompts.pairs));
  }

  void AddRecurrence(Mixer mixer) {
    const auto [key_heads, value_heads, key_size, value_size] = config_.linear;
    const double width = value_heads * value_size / shard_.attention;
    const double gates = mixer == Mixer::kMamba ? 1 : 2;
    AddLinear(Role::kQkv, mixer == Mixer::kMamba ? "in_proj" : "in_proj_qkv",
              hidden_ * (2 * width + (2 * key_heads * key_size + gates * value_heads) / shard_.attention));
    AddLinear(Role::kAttentionOutput, "out_proj", width * hidden_);
    // Each state is read and written, except that a new prompt has none to read.
    const double passes = 2 * size_.batch.value_or(0) - size_.prompts.count;
    Add(Role::kLinearAttention, config_.state.value_or(config_.plain), passes * width * key_size,
        kFlopsPerStateElement * tokens_ * width * key_size);
    if (!size_.batch) parts_[Role::kLinearAttention].unknown = Unknown::kBatch;
    if (!config_.is_known || width * key_size == 0) parts_[Role::kLinearAttention].unknown = Unknown::kArchitecture;
  }

  void AddMlp() {
    const double matrix = config_.mlp_matrices > 0 ? hidden_ * config_.intermediate / shard_.dense : 0;
    AddLinear(Role::kGateUp, "up_proj", (config_.mlp_matrices - 1) * matrix);
    AddLinear(Role::kDown, "down_proj", matrix);
  }

  void AddExperts() {
    AddMatrix(Role::kRouter, &config_.plain, hidden_ * config_.experts, tokens_);
    const double expert = config_.mlp_matrices * hidden_ * config_.expert_intermediate;
    const double distinct = DistinctExperts(config_, std::max(1.0, tokens_ * shard_.batches));
    AddMatrix(Role::kExperts, FormatOf(layer_ + block_ + "experts.0.down_proj"),
              config_.experts_per_token * expert / shard_.experts, tokens_,
              {distinct / std::max(1.0, config_.experts_per_token), shard_.batches});
    if (config_.shared_intermediate == 0) return;
    // Models use either name for this module, and the quantisation may exclude it by either.
    const Format* format = FormatOf(layer_ + block_ + "shared_experts.down_proj");
    if (format != &config_.plain) format = FormatOf(layer_ + block_ + "shared_expert.down_proj");
    AddMatrix(Role::kSharedExperts, format, config_.mlp_matrices * hidden_ * config_.shared_intermediate / shard_.dense,
              tokens_);
  }

  const Config& config_;
  const Shard& shard_;
  const StepSize& size_;
  const Format& cache_;
  const double hidden_ = config_.hidden, tokens_ = size_.tokens.value_or(0);
  std::string layer_, block_;  // The prefix of the current modules' names.
  std::map<Role, PartCost> parts_;
};

}  // namespace

std::span<const Layer> LayersOf(const Config& config, const Shard& shard) {
  const std::span<const Layer> rest = std::span(config.layers).subspan(shard.first_layer);
  return rest.first(std::min(shard.layers, rest.size()));
}

Requests Requests::Uniform(double count, double tokens_each, double length) {
  length = std::max(length, tokens_each);
  return {count, count * tokens_each, count * length,
          count * (tokens_each * (length - tokens_each) + tokens_each * (tokens_each + 1) / 2)};
}

double Demand::total_flops() const {
  double total = 0;
  for (const auto& [arithmetic, count] : flops) total += count;
  return total;
}

Demand& Demand::operator+=(const Demand& other) {
  bytes += other.bytes;
  for (const auto& [arithmetic, count] : other.flops) flops[arithmetic] += count;
  return *this;
}

std::map<Role, PartCost> CostOfStep(const Config& config, const Shard& shard, const StepSize& size,
                                    const Format& cache) {
  return CostCalculator(config, shard, size, cache).Calculate();
}

double AllReduceBytes(const Config& config, const Shard& shard, double tokens) {
  double blocks = 0;
  for (const Layer& layer : LayersOf(config, shard))
    blocks += (layer.mixer != Mixer::kNone ? 1 : 0) + (layer.feed_forward != FeedForward::kNone ? 1 : 0);
  return blocks * 2 * (shard.dense - 1) / shard.dense * tokens * config.hidden * config.plain.bytes;
}

double DistinctExperts(const Config& config, double tokens) {
  return config.experts * (1 - std::pow(1 - config.experts_per_token / config.experts, tokens));
}

}  // namespace stepscope::llm
