// The report of `diff` on benchmark results.
#pragma once

#include "diagnosis/results/comparison.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

render::Document ToDocument(const results::Comparison& comparison);
// The document is a stepscope.diff/1 with `metrics` and no stages.
Json ToJson(const results::Comparison& comparison, JsonFor reader = JsonFor::kUsers);

// Returns null if there is no gate.
Json GateJson(const std::optional<results::Gate>& gate);

}  // namespace stepscope::sections
