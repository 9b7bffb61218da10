#pragma once

#include <bitset>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/kernel.h"

namespace stepscope::catalog {

// An RE2 expression, searched for anywhere in a text, ignoring case. It is compiled when first used, since a trace
// needs few of the catalogue's patterns. Thread-safe.
class Pattern {
 public:
  Pattern() = default;
  explicit Pattern(std::string expression);

  bool empty() const { return state_ == nullptr; }
  // False for an empty pattern.
  bool FoundIn(std::string_view text) const;
  // What is wrong with the expression; empty where nothing is.
  std::string Error() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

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
