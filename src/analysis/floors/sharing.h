#pragma once

#include <string>

#include "analysis/floors/evidence.h"
#include "knowledge/llm/cost.h"

namespace stepscope::floors {

// How the ranks share the model.
struct Sharing {
  llm::Shard shard;
  bool is_known = true;  // Else there are several ranks, and nothing says how many.
  bool is_sure = true;   // Else the model is taken to be divided as finely as it can be, which gives the lowest floor.
  std::string text;      // "4 ranks share the model (from server_args.json)"; empty for one rank.
};

Sharing FindSharing(const llm::Config& config, const Evidence& evidence);

}  // namespace stepscope::floors
