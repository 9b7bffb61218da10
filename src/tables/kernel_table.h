#pragma once

#include "tables/tables.h"

namespace stepscope::tables {

// One row for each name among the events, which are rows of trace.gpu.
std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const std::vector<model::Row>& events);

}  // namespace stepscope::tables
