#pragma once

#include "tables/tables.h"

namespace stepscope::tables {

// The events are rows of trace.gpu, in order. A chain never crosses a stream or a step.
std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const std::vector<model::Row>& events);

}  // namespace stepscope::tables
