#pragma once

#include "analysis/steps/ranges.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

// ranges and range_advice.
Json RangesJson(const steps::Ranges& ranges);
void Append(render::Document& document, const steps::Ranges& ranges, double min_share);

}  // namespace stepscope::sections
