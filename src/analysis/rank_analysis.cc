#include "analysis/rank_analysis.h"

namespace stepscope::analysis {

const dialect::Advice& RankAnalysis::advice() const {
  static const dialect::Advice kNone;
  return engine != nullptr ? engine->advice : kNone;
}

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  return {.engine = timeline.engine,
          .engine_evidence = timeline.engine_evidence,
          .tables = tables::MakeTables(timeline, catalog),
          .steps = explain::DescribeSteps(timeline),
          .idle = explain::ExplainIdleTime(timeline),
          .ranges = explain::MeasureRanges(timeline),
          .layers = layers::FindLayers(timeline),
          .roofline = roofline::Measure(timeline, catalog),
          .digest = ranks::MakeDigest(timeline)};
}

}  // namespace stepscope::analysis
