#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "knowledge/llm/checkpoint.h"
#include "knowledge/llm/role.h"

// Gives each of a checkpoint's tensors a role by its name, with the patterns in resources/checkpoints.toml.
namespace stepscope::llm {

// How tensor parallelism divides a module: like the rest of its role, by at most the number of KV heads, or not at all.
enum class Division : std::uint8_t { kByRole, kKvHeads, kNone };
constexpr auto NamesOf(Division) {
  using enum Division;
  return std::to_array<Named<Division>>({{kByRole, "by_role"}, {kKvHeads, "kv_heads"}, {kNone, "none"}});
}

// One matrix, or the same matrix of all of a layer's experts.
struct StoredModule {
  std::string name;  // Without the model's prefix, such as "layers.3.self_attn.q_proj".
  std::size_t layer = 0;
  Role role = Role::kNone;
  Division division = Division::kByRole;
  bool expands_values = false;
  std::vector<Tensor> values;  // There are several only if experts differ in type or shape.
  std::vector<Tensor> scales;
};

struct Weights {
  bool is_gguf = false;
  std::vector<StoredModule> modules;  // Empty if the checkpoint cannot be used.
  bool is_whole = true;               // Every matrix that a step may read has a role.
  std::string description;            // Sentences that say where the sizes came from, and what is left out.
};

// Layers beyond the config's `layers` are a draft model's. The tensors must fit `layers` and `hidden` to be used.
Weights PlaceWeights(const Checkpoint& checkpoint, std::size_t layers, double hidden);

}  // namespace stepscope::llm
