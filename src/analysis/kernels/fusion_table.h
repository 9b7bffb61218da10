#pragma once

#include "analysis/kernels/tables.h"

namespace stepscope::kernels {

// The events are rows of trace.gpu, in order. A chain never crosses a stream or a step.
std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const std::vector<model::Row>& events);

}  // namespace stepscope::kernels
