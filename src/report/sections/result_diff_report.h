// The report of `diff` on benchmark results.
#pragma once

#include "base/core/json.h"
#include "base/render/document.h"
#include "diagnosis/results/comparison.h"

namespace stepscope::sections {

render::Document ToDocument(const results::Comparison& comparison);
// As stepscope.diff/1, with `metrics` and no stages.
Json ToJson(const results::Comparison& comparison);

// Null where there is no gate.
Json GateJson(const std::optional<results::Gate>& gate);

}  // namespace stepscope::sections
