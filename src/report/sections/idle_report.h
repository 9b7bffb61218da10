#pragma once

#include "analysis/triage/rank_analysis.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

Json ToJson(const timeline::Idle& idle);
Json ToJson(const steps::IdleTime& idle, JsonFor reader);
void AppendIdle(render::Document& document, const triage::RankAnalysis& rank, double min_share);

}  // namespace stepscope::sections
