#include "knowledge/llm/cost.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "knowledge/llm/stored_cost.h"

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
      const bool named_linear = IsLinear(layer.mixer) && layer.mixer != Mixer::kKimiDelta;
      block_ = config_.has_lone_blocks ? "mixer." : named_linear ? "linear_attn." : "self_attn.";
      AddMixer(layer);
      block_ = config_.has_lone_blocks ? "mixer." : "mlp.";
      AddFeedForward(layer);
    }
    if (shard_.head) {
      const double positions = size_.prompts.count + size_.decodes.tokens;
      AddMatrix(Role::kLmHead, FormatOf("lm_head"),
                config_.vocabulary * hidden_ / shard_.vocabulary.value_or(shard_.dense),
                positions > 0 ? positions : size_.batch.value_or(0));
    }
    for (const UnreadKey& key : config_.unread) {
      for (const Role role : key.roles) {
        if (parts_.contains(role)) parts_[role].unknown = Unknown::kArchitecture;
      }
    }
    for (auto& [role, part] : parts_) {
      if (part.unknown != Unknown::kNothing) part = {.unknown = part.unknown};
    }
    return std::move(parts_);
  }

 private:
  const Format* FormatOf(const std::string& module) const {
    return config_.quantization.FormatOf(module, config_.plain);
  }

  void AddMatrix(Role role, const Format* format, double weights, double tokens,
                 std::pair<double, double> more = {1, 1}) {
    if (weights <= 0 || format == nullptr) {
      parts_[role].unknown = weights <= 0 ? Unknown::kArchitecture : Unknown::kQuantization;
    } else {
      parts_[role].Add(*format, weights, 2 * tokens * weights, more);
    }
  }

  void AddLinear(Role role, const char* module, double weights) {
    AddMatrix(role, FormatOf(layer_ + block_ + module), weights, tokens_);
  }

  void SetUnknown(std::initializer_list<Role> roles) {
    for (const Role role : roles) parts_[role].unknown = Unknown::kArchitecture;
  }

  void AddMixer(const Layer& layer) {
    const Mixer mixer = layer.mixer;
    if (mixer == Mixer::kFull || mixer == Mixer::kWindow || mixer == Mixer::kChunked) AddAttention(layer);
    if (mixer == Mixer::kLatent) AddLatentAttention();
    if (mixer == Mixer::kLowRank) AddLowRankAttention();
    if (IsLinear(mixer)) AddRecurrence(mixer);
    if (mixer == Mixer::kUnknown) SetUnknown({Role::kQkv, Role::kAttention, Role::kAttentionOutput});
  }

  void AddFeedForward(const Layer& layer) {
    const bool routed = layer.feed_forward == FeedForward::kExperts;
    if (layer.feed_forward == FeedForward::kDense || (routed && config_.mlp_beside_experts)) AddMlp(layer);
    if (config_.mlp_beside_experts) block_.clear();
    if (routed) AddExperts();
    if (layer.feed_forward == FeedForward::kUnknown) SetUnknown({Role::kGateUp, Role::kDown});
  }

  void AddCache(double elements, double flops) {
    parts_[Role::kAttention].Add(cache_, elements, flops);
    if (size_.prompts.count + size_.decodes.count == 0) {
      parts_[Role::kAttention].unknown = Unknown::kLengths;
    } else if (elements <= 0) {
      parts_[Role::kAttention].unknown = Unknown::kArchitecture;
    }
    if (!config_.is_known) parts_[Role::kAttention].unknown = Unknown::kArchitecture;
  }

  void AddAttention(const Layer& layer) {
    const auto either = [](double own, double common) { return own > 0 ? own : common; };
    const double heads = either(layer.heads, config_.heads) / shard_.attention;
    const double kv_heads = either(layer.kv_heads, config_.kv_heads);
    const double key = either(layer.head_size, config_.head_size), value = either(layer.value_size, key);
    AddLinear(Role::kQkv, "q_proj", hidden_ * heads * (key + (config_.output_gate ? value : 0)));
    if (layer.kv_matrices > 0) AddLinear(Role::kQkv, "k_proj", hidden_ * kv_heads * key / shard_.attention);
    if (layer.kv_matrices > 1) AddLinear(Role::kQkv, "v_proj", hidden_ * kv_heads * value / shard_.attention);
    AddLinear(Role::kAttentionOutput, "o_proj", heads * value * hidden_);
    const bool windowed = layer.mixer == Mixer::kWindow;
    const Requests prompts = windowed ? LimitToWindow(size_.prompts, config_.window) : size_.prompts;
    const Requests decodes = windowed ? LimitToWindow(size_.decodes, config_.window) : size_.decodes;
    const double ranks = std::clamp(kv_heads * shard_.context, 1.0, shard_.attention);
    AddCache(kv_heads * (key + value) / ranks * (prompts.lengths + decodes.lengths),
             2 * heads * (key + value) * (prompts.pairs + decodes.pairs));
    const auto passes_chunk = [&](const Requests& all) { return all.lengths > all.count * config_.chunk; };
    if (layer.mixer == Mixer::kChunked && (passes_chunk(prompts) || passes_chunk(decodes)))
      parts_[Role::kAttention].unknown = Unknown::kChunks;
  }

  void AddLowRankAttention() {
    const double width = config_.heads * config_.head_size / shard_.attention;
    AddLinear(Role::kQkv, "wq_a", hidden_ * config_.latent.query_rank);
    AddLinear(Role::kQkv, "wkv", hidden_ * config_.head_size);
    AddLinear(Role::kQkv, "wq_b", config_.latent.query_rank * width);
    AddLinear(Role::kAttentionOutput, "wo_a", width * config_.output_rank);
    AddLinear(Role::kAttentionOutput, "wo_b", config_.output_groups * config_.output_rank * hidden_ / shard_.attention);
    SetUnknown({Role::kAttention});  // The cache is compressed, and read sparsely.
  }

  void AddLatentAttention() {
    const auto [query_rank, kv_rank, plain, rotary, value] = config_.latent;
    const double heads = config_.heads / shard_.attention;
    AddLinear(Role::kQkv, "kv_a_proj_with_mqa", hidden_ * (kv_rank + rotary));
    if (query_rank > 0) AddLinear(Role::kQkv, "q_a_proj", hidden_ * query_rank);
    if (config_.output_gate) AddLinear(Role::kQkv, "g_proj", hidden_ * heads * value);
    AddLinear(Role::kQkv, query_rank > 0 ? "q_b_proj" : "q_proj",
              (query_rank > 0 ? query_rank : hidden_) * heads * (plain + rotary));
    AddLinear(Role::kQkv, "kv_b_proj", kv_rank * heads * plain);
    // Decode attends in the latent space, and expands the values afterwards.
    AddLinear(size_.prompts.count > 0 ? Role::kQkv : Role::kAttentionOutput, "kv_b_proj", kv_rank * heads * value);
    AddLinear(Role::kAttentionOutput, "o_proj", heads * value * hidden_);
    AddCache(
        (kv_rank + rotary) * (size_.prompts.lengths + size_.decodes.lengths) / shard_.context,
        2 * heads * ((2 * kv_rank + rotary) * size_.decodes.pairs + (plain + rotary + value) * size_.prompts.pairs));
  }

  void AddRecurrence(Mixer mixer) {
    const auto [key_heads, value_heads, key_size, value_size] = config_.linear;
    const double width = value_heads * value_size / shard_.attention;
    if (mixer == Mixer::kKimiDelta) {
      // The decay comes through a matrix of the rank of one head. So does the output's gate, unless it has full rank.
      const double low_rank = key_size * (hidden_ + width);
      AddLinear(Role::kQkv, "q_proj",
                hidden_ * (3 * width + value_heads / shard_.attention) + low_rank +
                    (config_.full_rank_gate ? hidden_ * width : low_rank));
    } else {
      const double gates = mixer == Mixer::kMamba ? 1 : 2;
      AddLinear(Role::kQkv, mixer == Mixer::kMamba ? "in_proj" : "in_proj_qkv",
                hidden_ * (2 * width + (2 * key_heads * key_size + gates * value_heads) / shard_.attention));
    }
    AddLinear(Role::kAttentionOutput, mixer == Mixer::kKimiDelta ? "o_proj" : "out_proj", width * hidden_);
    // Each state is read and written, except that a new prompt has none to read.
    const double passes = 2 * size_.batch.value_or(0) - size_.prompts.count;
    parts_[Role::kLinearAttention].Add(config_.state.value_or(config_.plain), passes * width * key_size,
                                       kFlopsPerStateElement * tokens_ * width * key_size);
    if (!size_.batch) parts_[Role::kLinearAttention].unknown = Unknown::kBatch;
    if (!config_.is_known || width * key_size == 0) parts_[Role::kLinearAttention].unknown = Unknown::kArchitecture;
  }

  void AddMlp(const Layer& layer) {
    const double width = layer.intermediate > 0 ? layer.intermediate : config_.intermediate;
    const double matrix = config_.mlp_matrices > 0 ? hidden_ * width / shard_.mlp.value_or(shard_.dense) : 0;
    if (config_.mlp_matrices == 3) AddLinear(Role::kGateUp, "gate_proj", matrix);
    AddLinear(Role::kGateUp, "up_proj", matrix);
    AddLinear(Role::kDown, "down_proj", matrix);
  }

  void AddExperts() {
    AddMatrix(Role::kRouter, &config_.plain, hidden_ * config_.experts, tokens_);
    const double input = config_.expert_latent > 0 ? config_.expert_latent : hidden_;
    const double expert = config_.mlp_matrices * input * config_.expert_intermediate;
    const double shared_ranks = shard_.shared_experts.value_or(shard_.dense);
    if (config_.expert_latent > 0) AddLinear(Role::kExperts, "fc1_latent_proj", 2 * hidden_ * input / shared_ranks);
    const double distinct = DistinctExperts(config_, std::max(1.0, tokens_ * shard_.batches));
    AddMatrix(Role::kExperts, FormatOf(layer_ + block_ + "experts.0.down_proj"),
              config_.experts_per_token * expert / shard_.experts, tokens_,
              {distinct / std::max(1.0, config_.experts_per_token), shard_.batches});
    if (config_.shared_intermediate == 0) return;
    AddLinear(Role::kSharedExperts, "shared_experts.down_proj",
              config_.mlp_matrices * hidden_ * config_.shared_intermediate / shared_ranks);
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

void PartCost::Add(const Format& format, double elements, double flops, std::pair<double, double> more) {
  strict += {elements * format.bytes, {{format.arithmetic, flops}}};
  even += {elements * format.bytes * more.first, {{format.arithmetic, flops * more.second}}};
  formats[format.name] += elements * format.bytes;
}

std::map<Role, PartCost> CostOfStep(const Config& config, const Shard& shard, const StepSize& size,
                                    const Format& cache) {
  std::map<Role, PartCost> parts = CostCalculator(config, shard, size, cache).Calculate();
  UseStoredWeights(config, shard, size, parts);
  return parts;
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
