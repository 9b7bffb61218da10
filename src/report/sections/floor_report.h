#pragma once

#include "analysis/floors/floor.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

// Returns the fields "floor" and "floor_notes".
Json FloorJson(const floors::Result& result, JsonFor reader);
void Append(render::Document& document, const floors::Result& result);

}  // namespace stepscope::sections
