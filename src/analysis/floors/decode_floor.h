#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/floors/parallel.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/rules/step_table.h"
#include "knowledge/catalog/gpu.h"
#include "knowledge/llm/config.h"

namespace stepscope::floors {

// Sets `bytes`, and with a GPU also `floor`, for decode steps that were timed without a trace. The formulas are those
// of floor.h, but only the server's settings and `parallel` say how the model is stored and divided. Returns a sentence
// on whatever is not known or was left out, or an empty string.
std::string AddDecodeFloors(llm::Config config, const deployment::Server& server, const Parallel& parallel,
                            const std::optional<catalog::Gpu>& gpu, std::vector<rules::StepRow>& rows);

}  // namespace stepscope::floors
