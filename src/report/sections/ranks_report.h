#pragma once

#include "analysis/ranks/ranks.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

Json ToJson(const ranks::Result& result);
void Append(render::Document& document, const ranks::Result& result);

}  // namespace stepscope::sections
