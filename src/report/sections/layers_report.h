#pragma once

#include "analysis/layers/layers.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

// A trace's `layers`.
Json ToJson(const layers::Result& result);
// A kind with under `min_share` (0 to 1) of the layers' time gets no list of kernels.
void Append(render::Document& document, const layers::Result& result, double min_share);

}  // namespace stepscope::sections
