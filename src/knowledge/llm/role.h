#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::llm {

// What a kernel does for the model, in the order of a forward pass. kNone means that the role is not known.
enum class Role : std::uint8_t {
  kNone,
  kEmbedding,
  kQkv,
  kAttention,
  kLinearAttention,
  kAttentionOutput,
  kGateUp,
  kDown,
  kRouter,
  kExperts,
  kSharedExperts,
  kLmHead,
  kSampling,
  kCommunication,
  kGlue,
};
constexpr auto NamesOf(Role) {
  using enum Role;
  return std::to_array<Named<Role>>({{kNone, "none"},
                                     {kEmbedding, "embedding"},
                                     {kQkv, "qkv"},
                                     {kAttention, "attention"},
                                     {kLinearAttention, "linear_attention"},
                                     {kAttentionOutput, "attention_output"},
                                     {kGateUp, "gate_up"},
                                     {kDown, "down"},
                                     {kRouter, "router"},
                                     {kExperts, "experts"},
                                     {kSharedExperts, "shared_experts"},
                                     {kLmHead, "lm_head"},
                                     {kSampling, "sampling"},
                                     {kCommunication, "communication"},
                                     {kGlue, "glue"}});
}
inline constexpr std::size_t kRoleCount = kNamesOf<Role>.size();

constexpr bool IsMixer(Role role) { return role == Role::kAttention || role == Role::kLinearAttention; }
// Returns true if the role reads weights or a cache, and so has a floor.
constexpr bool IsModelWork(Role role) { return role >= Role::kQkv && role <= Role::kLmHead; }

// Returns a phrase for use in a sentence, such as "the QKV projection".
std::string_view Describe(Role role);

struct RoleTime {
  Role role = Role::kNone;
  Nanos time = 0;
};

class RoleTimes {
 public:
  Nanos& operator[](Role role) { return times_[static_cast<std::size_t>(role)]; }
  Nanos operator[](Role role) const { return times_[static_cast<std::size_t>(role)]; }
  // Returns the roles that have time, except kNone, with the largest first.
  std::vector<RoleTime> Placed() const;

 private:
  std::array<Nanos, kRoleCount> times_{};
};

}  // namespace stepscope::llm
