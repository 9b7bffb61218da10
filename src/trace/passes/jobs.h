#pragma once

#include <vector>

#include "trace/passes/passes.h"

namespace stepscope::passes {

// Returns the kernels whose place in the repeating sequence shows a job that their name does not.
std::vector<InferredJob> InferJobs(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits);

}  // namespace stepscope::passes
