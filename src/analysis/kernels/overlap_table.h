#pragma once

#include "analysis/kernels/tally.h"

namespace stepscope::kernels {

// One row for each name that the stage launches.
std::vector<OverlapRow> OverlapTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                     const TraceTally& trace, const StageTally& stage);

}  // namespace stepscope::kernels
