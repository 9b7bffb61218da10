#pragma once

#include <vector>

#include "trace/passes/passes.h"
#include "trace/timeline/call_tree.h"

namespace stepscope::layers {

using model::kNoRow;
using model::Row;
using passes::Pass;
using passes::Traits;

struct Token {
  Row kernel = 0;
  Row module = kNoRow;  // The innermost module's node in the call tree.

  bool operator==(const Token&) const = default;
};

// Every run of two or more layers that the modules show.
std::vector<Pass> PassesByModules(const std::vector<Token>& tokens, const std::vector<Traits>& traits,
                                  const timeline::CallTree& tree);

}  // namespace stepscope::layers
