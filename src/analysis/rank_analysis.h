#pragma once

#include <string>

#include "explain/idle.h"
#include "explain/ranges.h"
#include "explain/steps.h"
#include "layers/layers.h"
#include "ranks/digest.h"
#include "roofline/roofline.h"
#include "tables/tables.h"

namespace stepscope::analysis {

// All that is kept of a trace.
struct RankAnalysis {
  const dialect::Engine* engine = nullptr;
  std::string engine_evidence;
  tables::Result tables;
  explain::Steps steps;
  explain::IdleTime idle;
  explain::Ranges ranges;
  layers::Result layers;
  roofline::Result roofline;
  ranks::Digest digest;

  // Empty where the engine is not known.
  const dialect::Advice& advice() const;
};

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::analysis
