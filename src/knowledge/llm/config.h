#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "knowledge/llm/files.h"
#include "knowledge/llm/quantization.h"
#include "knowledge/llm/role.h"

// A language model's sizes, read from its config.json. They are doubles because they are only used in arithmetic. A
// size is 0 if the config lacks it.
namespace stepscope::llm {

// A mixer is the block of a layer that mixes information between tokens: some form of attention, or a recurrence.
enum class Mixer : std::uint8_t {
  kNone,
  kFull,
  kWindow,
  kChunked,  // A token attends to the earlier ones of its own chunk.
  kLatent,
  kLowRank,  // DeepSeek-V4's: low-rank queries and outputs, and one head that is both key and value.
  kGatedDelta,
  kKimiDelta,
  kMamba,
  kUnknown,
};
enum class FeedForward : std::uint8_t { kNone, kDense, kExperts, kUnknown };

constexpr bool IsLinear(Mixer mixer) {
  return mixer == Mixer::kGatedDelta || mixer == Mixer::kKimiDelta || mixer == Mixer::kMamba;
}

struct Layer {
  Mixer mixer = Mixer::kFull;
  FeedForward feed_forward = FeedForward::kDense;
  // Where one of these is 0, the layer has the model's size.
  double heads = 0, kv_heads = 0, head_size = 0, value_size = 0, intermediate = 0;
  int kv_matrices = 2;  // 1 if the keys' matrix also makes the values, and 0 if it reads an earlier layer's cache.
};

// A key that seems to affect sizes, and that the formulas do not cover.
struct UnreadKey {
  std::string name;
  std::vector<Role> roles;  // The parts that it may change. It is empty if the name does not tell.
};

struct Weights;

struct Config {
  std::string path;
  std::string type;  // The config's model_type.
  // True if the formulas are known to hold for this type. For other types, the weights are derived from the common
  // keys, and the KV cache is left out.
  bool is_known = false;
  std::vector<Layer> layers;
  double hidden = 0, vocabulary = 0;

  double heads = 0, kv_heads = 0, head_size = 0, window = 0, chunk = 0;
  bool output_gate = false;
  // The sizes of multi-head latent attention (MLA).
  struct Latent {
    double query_rank = 0, kv_rank = 0, plain = 0, rotary = 0, value = 0;
  } latent;
  double output_rank = 0, output_groups = 0;  // Of Mixer::kLowRank, which also has latent.query_rank.
  // The sizes of linear attention. Mamba calls them groups, heads, state size and head size.
  struct Linear {
    double key_heads = 0, value_heads = 0, key_size = 0, value_size = 0;
  } linear;
  bool full_rank_gate = false;  // Of Mixer::kKimiDelta.

  double intermediate = 0;
  double mlp_matrices = 0;  // 3 with a gate and 2 without.
  double experts = 0, experts_per_token = 0, expert_intermediate = 0, shared_intermediate = 0;
  double expert_latent = 0;         // The size of the routed experts' input, if it is not the hidden size.
  bool mlp_beside_experts = false;  // A layer with experts also has the dense MLP.
  bool has_lone_blocks = false;     // Each layer is either a mixer or a feed-forward block.
  std::vector<UnreadKey> unread;

  Format plain;                 // The format of whatever is not quantised.
  std::optional<Format> state;  // The format of linear attention's state, if it is not the plain one.
  Quantization quantization;
  std::string asked_quantization;          // The server's --quantization.
  std::shared_ptr<const Weights> weights;  // Null if no checkpoint was found.
};

// Throws InputError if the file is not a language model's config.
Config ParseConfig(const ConfigFiles& files);

}  // namespace stepscope::llm
