#pragma once

#include <optional>

#include "analysis/floors/parallel.h"
#include "diagnosis/servers/analysis.h"
#include "knowledge/catalog/gpu.h"
#include "knowledge/llm/config.h"

namespace stepscope::api {

// Looks for the config beside the server's log, and then for the model that the server names, on disk and in the
// Hugging Face cache. Does nothing if the server has a config.
void FindLoggedModelConfig(servers::Evidence& evidence);

// Adds the floors of the decode steps, and a note on what is missing. `config` replaces the server's own.
void AddFloors(const std::optional<llm::Config>& config, const std::optional<catalog::Gpu>& gpu,
               const floors::Parallel& parallel, servers::Analysis& analysis);

}  // namespace stepscope::api
