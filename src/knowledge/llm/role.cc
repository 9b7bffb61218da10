#include "knowledge/llm/role.h"

#include <algorithm>
#include <numeric>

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

RoleTimes& RoleTimes::operator+=(const RoleTimes& other) {
  std::ranges::transform(times_, other.times_, times_.begin(), std::plus());
  return *this;
}

Nanos RoleTimes::total() const { return std::accumulate(times_.begin(), times_.end(), Nanos{0}); }

std::vector<RoleTime> RoleTimes::Placed() const {
  std::vector<RoleTime> placed;
  for (const auto& [role, name] : kNamesOf<Role>) {
    if (role != Role::kNone && (*this)[role] > 0) placed.push_back({role, (*this)[role]});
  }
  std::ranges::stable_sort(placed, std::greater(), &RoleTime::time);
  return placed;
}

}  // namespace stepscope::llm
