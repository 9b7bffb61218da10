#pragma once

#include "analysis/roofline/roofline.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// `min_share` is 0 to 1, of a stage's GPU time.

// A trace's `roofline[]`.
Json ToJson(const roofline::Result& result, double min_share = 0, JsonFor reader = JsonFor::kUsers);
// A trace's `roofline_notes`: the GPU's peak rates, and what could not be measured.
Json NotesToJson(const roofline::Result& result);
void Append(render::Document& document, const roofline::Result& result, double min_share);

}  // namespace stepscope::sections
