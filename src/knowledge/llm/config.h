#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "knowledge/llm/files.h"
#include "knowledge/llm/quantization.h"

// A language model's sizes, from its config.json. They are doubles because all that is done with them is arithmetic,
// and 0 is one that the config lacks.
namespace stepscope::llm {

enum class Mixer : std::uint8_t { kNone, kFull, kWindow, kLatent, kGatedDelta, kMamba, kUnknown };
enum class FeedForward : std::uint8_t { kNone, kDense, kExperts };

constexpr bool IsLinear(Mixer mixer) { return mixer == Mixer::kGatedDelta || mixer == Mixer::kMamba; }

struct Layer {
  Mixer mixer = Mixer::kFull;
  FeedForward feed_forward = FeedForward::kDense;
};

struct Config {
  std::string path;
  std::string type;  // Its model_type.
  // The formulas are known to hold for it. Of another, the weights follow from the usual keys, and the cache does not.
  bool is_known = false;
  std::vector<Layer> layers;
  double hidden = 0, vocabulary = 0;

  double heads = 0, kv_heads = 0, head_size = 0, window = 0;
  bool output_gate = false;
  struct Latent {
    double query_rank = 0, kv_rank = 0, plain = 0, rotary = 0, value = 0;
  } latent;
  // In Mamba's terms: groups, heads, the state's size and a head's.
  struct Linear {
    double key_heads = 0, value_heads = 0, key_size = 0, value_size = 0;
  } linear;

  double intermediate = 0;
  double mlp_matrices = 0;  // 3 with a gate, else 2.
  double experts = 0, experts_per_token = 0, expert_intermediate = 0, shared_intermediate = 0;

  Format plain;                 // Of what is not quantised.
  std::optional<Format> state;  // Of linear attention, where it is not the plain one.
  Quantization quantization;
};

// Throws InputError where it is no language model's config.
Config ParseConfig(const ConfigFiles& files);

}  // namespace stepscope::llm
