#pragma once

#include <vector>

#include "knowledge/llm/role.h"
#include "trace/passes/passes.h"

namespace stepscope::passes {

// What a kernel is wherever it stands. A GEMM has none.
llm::Role RoleByKind(const Traits& kernel);

// A role for each of a step's launches, from its place in its layer. `streams` has one for each launch too.
std::vector<llm::Role> RolesByPlace(const std::vector<Row>& launches, const std::vector<Row>& streams,
                                    const std::vector<Traits>& traits);

}  // namespace stepscope::passes
