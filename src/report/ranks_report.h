#pragma once

#include "base/json.h"
#include "ranks/ranks.h"
#include "render/document.h"

namespace stepscope::report {

Json ToJson(const ranks::Result& result);
void Append(render::Document& document, const ranks::Result& result);

}  // namespace stepscope::report
