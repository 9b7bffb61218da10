#pragma once

#include <bitset>
#include <vector>

#include "base/core/pattern.h"
#include "knowledge/catalog/kernel.h"

namespace stepscope::catalog {

// Conditions on one kernel. All that are set must hold.
struct Matcher {
  std::bitset<kCategoryCount> categories;
  Pattern name;
  Pattern except;
  Pattern arguments;
  Pattern inner_operator;
  Pattern context;  // Either operator, the module or the site.

  bool Matches(const Kernel& kernel) const;
};

// A part that a kernel can play in a family, such as "rope" or "kv_write". Any one of the matchers suffices.
struct Role {
  std::vector<Matcher> matchers;

  bool Matches(const Kernel& kernel) const;
};

}  // namespace stepscope::catalog
