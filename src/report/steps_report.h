#pragma once

#include "base/json.h"
#include "explain/steps.h"
#include "render/document.h"

namespace stepscope::report {

// origin_ns, steps and stages.
Json StepsJson(const explain::Steps& steps);
// Of many steps it lists the first few of each stage and the outliers, unless `all`.
void Append(render::Document& document, const explain::Steps& steps, bool all);

}  // namespace stepscope::report
