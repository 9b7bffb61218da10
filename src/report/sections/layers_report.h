#pragma once

#include "analysis/layers/layers.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// A trace's `layers`.
Json ToJson(const layers::Result& result, JsonFor reader = JsonFor::kUsers);
// A kind with under `min_share` (0 to 1) of the layers' time gets no list of kernels.
void Append(render::Document& document, const layers::Result& result, double min_share);

}  // namespace stepscope::sections
