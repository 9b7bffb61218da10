#include "analysis/findings/rank_analysis.h"

#include "base/core/parallel.h"

namespace stepscope::findings {

const engines::Advice& RankAnalysis::advice() const {
  return (engine != nullptr ? *engine : engines::UnknownEngine()).advice;
}

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  RankAnalysis rank{.engine = timeline.engine, .engine_evidence = timeline.engine_evidence};
  InParallel(timeline.threads, {[&] { rank.tables = kernels::MakeTables(timeline, catalog); },
                                [&] { rank.idle = steps::ExplainIdleTime(timeline); },
                                [&] { rank.layers = layers::FindLayers(timeline, catalog); },
                                [&] { rank.digest = ranks::MakeDigest(timeline, catalog); },
                                [&] { rank.roofline = roofline::Measure(timeline, catalog); },
                                [&] { rank.ranges = steps::MeasureRanges(timeline); },
                                [&] { rank.steps = steps::DescribeSteps(timeline); }});
  return rank;
}

}  // namespace stepscope::findings
