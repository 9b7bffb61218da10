#pragma once

#include "analysis/findings/rank_analysis.h"
#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::sections {

Json ToJson(const timeline::Idle& idle);
Json ToJson(const steps::IdleTime& idle);
void AppendIdle(render::Document& document, const findings::RankAnalysis& rank, double min_share);

}  // namespace stepscope::sections
