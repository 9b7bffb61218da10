#pragma once

#include "analysis/steps/ranges.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// ranges and range_advice.
Json RangesJson(const steps::Ranges& ranges, JsonFor reader);
void Append(render::Document& document, const steps::Ranges& ranges, const std::string& origin, double min_share);

}  // namespace stepscope::sections
