#pragma once

#include "analysis/kernels/tally.h"

namespace stepscope::kernels {

// One row for each name that the stage launches.
std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage);

}  // namespace stepscope::kernels
