#pragma once

#include "base/json.h"
#include "explain/ranges.h"
#include "render/document.h"

namespace stepscope::report {

// ranges and range_advice.
Json RangesJson(const explain::Ranges& ranges);
void Append(render::Document& document, const explain::Ranges& ranges, double min_share);

}  // namespace stepscope::report
