#pragma once

#include <string>

#include "analysis/kernels/tables.h"
#include "analysis/layers/layers.h"
#include "analysis/ranks/digest.h"
#include "analysis/roofline/roofline.h"
#include "analysis/steps/idle.h"
#include "analysis/steps/ranges.h"
#include "analysis/steps/steps.h"

namespace stepscope::findings {

// All that is kept of a trace.
struct RankAnalysis {
  const engines::Engine* engine = nullptr;
  std::string engine_evidence;
  kernels::Result tables;
  steps::Steps steps;
  steps::IdleTime idle;
  steps::Ranges ranges;
  layers::Result layers;
  roofline::Result roofline;
  ranks::Digest digest;

  // Empty where the engine is not known.
  const engines::Advice& advice() const;
};

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::findings
