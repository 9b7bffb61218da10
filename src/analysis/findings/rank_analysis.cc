#include "analysis/findings/rank_analysis.h"

namespace stepscope::findings {

const engines::Advice& RankAnalysis::advice() const {
  static const engines::Advice kNone;
  return engine != nullptr ? engine->advice : kNone;
}

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  return {.engine = timeline.engine,
          .engine_evidence = timeline.engine_evidence,
          .tables = kernels::MakeTables(timeline, catalog),
          .steps = steps::DescribeSteps(timeline),
          .idle = steps::ExplainIdleTime(timeline),
          .ranges = steps::MeasureRanges(timeline),
          .layers = layers::FindLayers(timeline),
          .roofline = roofline::Measure(timeline, catalog),
          .digest = ranks::MakeDigest(timeline, catalog)};
}

}  // namespace stepscope::findings
