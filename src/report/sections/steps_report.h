#pragma once

#include "analysis/steps/steps.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

// origin_ns, steps and stages.
Json StepsJson(const steps::Steps& steps);
// Of many steps it lists the first few of each stage and the outliers, unless `all`.
void Append(render::Document& document, const steps::Steps& steps, bool all);

}  // namespace stepscope::sections
