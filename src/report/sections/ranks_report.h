#pragma once

#include "analysis/ranks/ranks.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

Json ToJson(const ranks::Result& result, JsonFor reader);
void Append(render::Document& document, const ranks::Result& result);

}  // namespace stepscope::sections
