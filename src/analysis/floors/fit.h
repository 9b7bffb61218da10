#pragma once

#include <string>

#include "analysis/floors/evidence.h"
#include "knowledge/llm/cost.h"

namespace stepscope::floors {

// A clause on why the trace is not of this model, or empty. Only the layers of `shard` are expected.
std::string FindMisfit(const llm::Config& config, const llm::Shard& shard, const Evidence& evidence);

}  // namespace stepscope::floors
