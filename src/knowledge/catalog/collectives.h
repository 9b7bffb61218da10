#pragma once

#include <cstdint>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

namespace stepscope::catalog {

enum class CollectiveType : std::uint8_t {
  kAllReduce,
  kExchange,  // All-to-all, and the dispatch and combine of experts.
  kOther,     // All-gather, reduce-scatter, or one whose name does not tell.
  kOneWay,    // Send, receive, broadcast: one side can finish without the other.
};
constexpr auto NamesOf(CollectiveType) {
  using enum CollectiveType;
  return std::to_array<Named<CollectiveType>>(
      {{kAllReduce, "all_reduce"}, {kExchange, "exchange"}, {kOther, "other"}, {kOneWay, "one_way"}});
}

struct CollectiveRule {
  Pattern name;
  CollectiveType type = CollectiveType::kOther;
  bool from_user = false;
};

}  // namespace stepscope::catalog
