#pragma once

#include <optional>

#include "trace/passes/passes.h"

namespace stepscope::passes {

// A sequence in which a launch that is part of a larger operation stands for that operation. Positions are unchanged.
struct Composed {
  std::vector<Row> launches;
  std::vector<KernelTraits> traits;
};

// Returns nothing unless some attention is built from two GEMMs and a softmax.
std::optional<Composed> ComposePrimitives(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits);

}  // namespace stepscope::passes
