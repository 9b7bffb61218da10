#pragma once

#include "analysis/rank_analysis.h"
#include "base/json.h"
#include "render/document.h"

namespace stepscope::report {

Json ToJson(const timeline::Idle& idle);
Json ToJson(const explain::IdleTime& idle);
void AppendIdle(render::Document& document, const analysis::RankAnalysis& rank, double min_share);

}  // namespace stepscope::report
