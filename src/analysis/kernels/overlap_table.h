#pragma once

#include "analysis/kernels/concurrency.h"
#include "analysis/kernels/tables.h"

namespace stepscope::kernels {

// One row for each name among the events, which are rows of trace.gpu in order.
std::vector<OverlapRow> OverlapTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                     const Concurrency& concurrency, const std::vector<model::Row>& events);

}  // namespace stepscope::kernels
