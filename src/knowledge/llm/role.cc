#include "knowledge/llm/role.h"

#include <algorithm>

namespace stepscope::llm {

std::string_view Describe(Role role) {
  using enum Role;
  switch (role) {
    case kQkv:
      return "the QKV projection";
    case kLinearAttention:
      return "linear attention";
    case kAttentionOutput:
      return "attention's output projection";
    case kGateUp:
      return "the MLP's gate and up projection";
    case kDown:
      return "the MLP's down projection";
    case kRouter:
      return "the router";
    case kExperts:
      return "the routed experts";
    case kSharedExperts:
      return "the shared experts";
    case kLmHead:
      return "the LM head";
    default:
      return EnumName(role);
  }
}

std::vector<RoleTime> RoleTimes::Placed() const {
  std::vector<RoleTime> placed;
  for (const auto& [role, name] : kNamesOf<Role>) {
    if (role != Role::kNone && (*this)[role] > 0) placed.push_back({role, (*this)[role]});
  }
  std::ranges::stable_sort(placed, std::greater(), &RoleTime::time);
  return placed;
}

}  // namespace stepscope::llm
