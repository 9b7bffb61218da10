#pragma once

#include "analysis/steps/steps.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// origin_ns, steps and stages.
Json StepsJson(const steps::Steps& steps, JsonFor reader);
// Of many steps it lists the first few of each stage and the outliers, unless `all`.
void Append(render::Document& document, const steps::Steps& steps, bool all);

}  // namespace stepscope::sections
