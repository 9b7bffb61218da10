#pragma once

#include "analysis/kernels/tally.h"

namespace stepscope::kernels {

// `steps` are those of the stage. A chain never crosses a stream or a step.
std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage, const std::vector<model::Row>& steps);

}  // namespace stepscope::kernels
