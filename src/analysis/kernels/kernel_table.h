#pragma once

#include "analysis/kernels/tables.h"

namespace stepscope::kernels {

// One row for each name among the events, which are rows of trace.gpu.
std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const std::vector<model::Row>& events);

}  // namespace stepscope::kernels
